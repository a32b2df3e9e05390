# From the repository's root: docker build -f docker/Dockerfile -t toolscape .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/toolscape \
    && /opt/toolscape/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
COPY --from=build /opt/toolscape /opt/toolscape
RUN useradd --uid 1000 --create-home toolscape && install -d -o toolscape /data
# numba needs a cache that it can write to, under any `docker run --user`.
ENV PATH=/opt/toolscape/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba
USER toolscape
WORKDIR /data
ENTRYPOINT ["toolscape"]
CMD ["--help"]
