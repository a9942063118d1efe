# From the top of a checkout: docker build -f deploy/Dockerfile --target web (or worker) .
FROM python:3.15-slim AS web
COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.txt /src \
    && useradd --create-home --home-dir /data candor
ENV CANDOR_HOME=/data CANDOR_LOG=json
USER candor
WORKDIR /data
CMD ["candor", "serve", "--host", "0.0.0.0", "--no-worker", "--no-link"]

# PyPI's torch brings its own CUDA libraries; the host gives the driver.
FROM web AS worker
USER root
RUN pip install --no-cache-dir --constraint /src/requirements.txt "/src[ml]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER candor
CMD ["candor", "worker", "--queue", "gpu"]
