// For `node --require`: a server that names only its port listens on loopback, and not on every interface.
// supergateway has no flag for that.

const { Server } = require("node:net");

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) {
  if (!Number.isInteger(port) || typeof rest[0] === "string") throw new Error("loopback.cjs knows only listen(port)");
  return listen.call(this, port, "127.0.0.1", ...rest);
};
