FROM python:3.13-slim

WORKDIR /source
COPY requirements/base.txt .
RUN pip install --no-cache-dir --requirement base.txt
COPY pyproject.toml README.md ./
COPY apps apps
COPY config config
COPY client/runcap_metering client/runcap_metering
COPY templates templates
RUN pip install --no-cache-dir --no-deps . \
    && useradd --system runcap \
    && install --directory --owner runcap --mode 700 /data

USER runcap
ENV RUNCAP_DATA_DIR=/data
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["runcap"]
CMD ["serve", "--bind", "0.0.0.0:8000"]
