// Runs first in ttyd's page. That page has no network, so its socket is one that leads to the board's page around it.
(() => {
  const tell = (message) => parent.postMessage(message, "*");
  // The page around it puts typed keys and taps on its own keys in order by this.
  let typedAt = 0;
  addEventListener("keydown", (event) => (typedAt = Date.now() - performance.now() + event.timeStamp), true);

  window.fetch = async () => new Response('{"token": ""}');
  window.WebSocket = class extends EventTarget {
    static OPEN = 1;
    readyState = 1;

    constructor() {
      super();
      addEventListener("message", ({ source, data }) => {
        if (source !== parent) return;
        if (data.output) this.dispatchEvent(new MessageEvent("message", { data: data.output }));
        if (data.focus) term.focus();
        if (data.tappedAt) tell({ typedAt: data.tappedAt });
      });
      term.onTitleChange((title) => {
        const { width, height } = document.querySelector(".xterm-screen").getBoundingClientRect();
        tell({ title, cell: [width / term.cols, height / term.rows] });
      });
      // The terminal takes Tab, so the keyboard needs another way out.
      term.attachCustomKeyEventHandler((event) => {
        if (event.key !== "F6") return true;
        event.preventDefault();
        tell({ leave: true });
        return false;
      });
      setTimeout(() => this.dispatchEvent(new Event("open")));
    }

    send(bytes) {
      tell({ input: bytes.slice(), typedAt });
    }

    close() {}
  };
})();
