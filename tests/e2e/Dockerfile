# A control image whose tmux, 3.3a, cannot talk to the session host's.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS debian-tmux
RUN apt-get update && cd /tmp && apt-get download tmux libevent-core-2.1-7 libutempter0 \
    && for package in *.deb; do dpkg --extract "$package" /out; done

FROM localhost/loopkeeper-control:e2e
COPY --from=debian-tmux /out/usr/lib /usr/lib
COPY --from=debian-tmux /out/usr/bin/tmux /opt/tmux/bin/tmux
