// npm's oidc-provider on a loopback port. Each client gets JWT access tokens for the resource that it asks for.
import { createSecretKey } from "node:crypto";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const [module, settings] = process.argv.slice(2);
const { port, keys, clients, secret } = JSON.parse(settings);
const { default: Provider } = await import(pathToFileURL(module));

const server = createServer().listen(port, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    jwks: { keys },
    clients: Object.keys(clients).map((id) => ({
      client_id: id,
      client_secret: secret,
      grant_types: ["client_credentials"],
      redirect_uris: [],
      response_types: [],
    })),
    ttl: { ClientCredentials: (context, token, client) => clients[client.clientId].seconds ?? 600 },
    extraTokenClaims: (context, token) => clients[token.clientId].claims,
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (context, audience, client) => {
          const alg = clients[client.clientId].alg ?? "RS256";
          const sign = alg === "HS256" ? { alg, key: createSecretKey(Buffer.from(secret)) } : { alg };
          return { scope: "", audience, accessTokenFormat: "jwt", jwt: { sign } };
        },
      },
    },
  });
  server.on("request", provider.callback());
  console.log(`issuer ${issuer}`);
});
