/** undici's main module also loads fetch, WebSocket and its caches, and replaces the dispatcher of Node's own fetch. */
declare module 'undici/lib/dispatcher/client.js' {
  export { Client as default } from 'undici';
}
