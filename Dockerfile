# Two targets, `control` and `session-host`. `make images` builds both.
# What changes seldom comes first: a change to the source rebuilds only the last layer of each.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
ENV LANG=C.UTF-8
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv tini \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
    && useradd --uid 1000 --user-group --shell /bin/bash --create-home loopkeeper
COPY image/with-ca image/conda-install /usr/local/lib/loopkeeper/
COPY requirements.txt /usr/local/lib/loopkeeper/
# The secret `ca` is optional: a CA bundle, for building behind a TLS proxy.
RUN --mount=type=secret,id=ca cd /usr/local/lib/loopkeeper \
    && python3 -m venv /tmp/uv && ./with-ca /tmp/uv/bin/pip install --quiet --no-cache-dir --no-compile uv \
    && python3 -m venv --without-pip /opt/loopkeeper \
    && ./with-ca /tmp/uv/bin/uv pip install --quiet --no-cache --compile-bytecode \
        --python /opt/loopkeeper/bin/python --requirements requirements.txt \
    && rm -rf /tmp/uv
# A tmux client works only with a server of its own version, so both images get this one layer.
# It brings every terminfo entry of ncurses; kitty and Ghostty ask for theirs by other names.
RUN --mount=type=secret,id=ca cd /usr/local/lib/loopkeeper \
    && ./with-ca ./conda-install /opt/tmux tmux==3.6a \
    && ln -s /opt/tmux/bin/tmux /usr/local/bin/ \
    && for name in kitty ghostty; do \
        printf 'xterm-%s|%s,\n\tuse=%s,\n' $name $name $name | /opt/tmux/bin/tic -x -o /opt/tmux/share/terminfo - || exit; \
    done

FROM runtime AS builder
RUN --mount=type=secret,id=ca python3 -m venv /tmp/build \
    && /usr/local/lib/loopkeeper/with-ca /tmp/build/bin/pip install --quiet --no-cache-dir hatchling installer

FROM builder AS program
COPY . /src
RUN cd /src && /tmp/build/bin/hatchling build --target wheel \
    && PYTHONPATH=$(echo /tmp/build/lib/python3*/site-packages) /opt/loopkeeper/bin/python -m installer \
        --destdir /out --compile-bytecode 0 dist/*.whl \
    && mkdir -p /out/usr/local/bin \
    && for path in /out/opt/loopkeeper/bin/loopkeeper-*; do ln -s "${path#/out}" /out/usr/local/bin/; done

FROM runtime AS control-tools
RUN --mount=type=secret,id=ca cd /usr/local/lib/loopkeeper \
    && ./with-ca ./conda-install /opt/ttyd ttyd==1.7.7 \
    && ln -s /opt/ttyd/bin/ttyd /usr/local/bin/
COPY image/check-config /usr/local/lib/loopkeeper/
USER 1000:1000
ENTRYPOINT ["tini", "--"]
CMD ["loopkeeper-operator"]

FROM control-tools AS control
COPY --from=program /out /

FROM runtime AS session-host-tools
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap curl git iproute2 jq less openssh-client procps ripgrep \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
RUN --mount=type=secret,id=ca cd /usr/local/lib/loopkeeper \
    && ./with-ca ./conda-install /opt/tools gh==2.102.0 git-lfs==3.7.1 'nodejs=22' uv \
    && for name in gh git-lfs node npm npx uv uvx; do ln -s /opt/tools/bin/$name /usr/local/bin/; done \
    && ./with-ca npm install --global --prefix /usr/local --cache /tmp/npm --no-audit --no-fund \
        @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 \
    && rm -rf /tmp/* /usr/local/lib/node_modules/opencode-ai/node_modules \
    && for name in claude codex opencode; do HOME=/tmp $name --version || exit; done && find /tmp -mindepth 1 -delete
COPY image/session-host image/sandbox-init /usr/local/lib/loopkeeper/
ENV DISABLE_AUTOUPDATER=1
USER 1000:1000
ENTRYPOINT ["tini", "--"]
CMD ["/usr/local/lib/loopkeeper/session-host"]

FROM session-host-tools AS session-host
COPY --from=program /out /
