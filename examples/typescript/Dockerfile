FROM node:24-bookworm-slim AS build
WORKDIR /build
COPY . .
RUN npm install && npm run build

FROM node:24-bookworm-slim
COPY --from=build /build/dist/plugin.mjs /plugin.mjs
USER 65532:65532
ENTRYPOINT ["node", "/plugin.mjs"]
