FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/memoryhub \
    && /opt/memoryhub/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
# A new volume takes the owner of the folder that it covers.
RUN useradd --create-home --uid 1000 memoryhub \
    && install -d -o memoryhub -g memoryhub -m 700 /var/lib/memoryhub /var/lib/memoryhub/ledger /home/memoryhub/.cache
COPY --from=build /opt/memoryhub /opt/memoryhub
ENV PATH=/opt/memoryhub/bin:$PATH MEMORYHUB_HOME=/var/lib/memoryhub
USER 1000
WORKDIR /home/memoryhub
EXPOSE 8000
ENTRYPOINT ["memoryhub"]
CMD ["web", "--host", "0.0.0.0"]
