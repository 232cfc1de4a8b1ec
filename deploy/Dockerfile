# From the repository's root: docker build -f deploy/Dockerfile -t backpropd:0.3.0 .

# Any glibc image with a shell and Python 3.11 or later.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ARG PIP_INDEX_URL
ARG PIP_CERT
COPY . /source
RUN python3 -m venv /opt/backprop \
 && /opt/backprop/bin/pip install --no-cache-dir --constraint /source/requirements.lock '/source[cluster]' \
 && /opt/backprop/bin/pip uninstall --yes pip setuptools \
 && install /source/deploy/entrypoint /opt/backprop/bin/entrypoint \
 && /opt/backprop/bin/entrypoint --compile-engine \
 && chmod -R a+rX /opt/backprop

FROM ${BASE_IMAGE}
COPY --from=build /opt/backprop /opt/backprop
RUN install -d -o 10001 -g 10001 -m 700 /data
# Only /data and /tmp are written to.
ENV PATH=/opt/backprop/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    BACKPROPD_DATA_DIR=/data/backprop \
    BACKPROPD_LISTEN=0.0.0.0:50051 \
    BACKPROPD_HTTP_LISTEN=0.0.0.0:8080
USER 10001:10001
WORKDIR /data
EXPOSE 50051 8080
ENTRYPOINT ["/opt/backprop/bin/entrypoint"]
CMD ["serve"]
