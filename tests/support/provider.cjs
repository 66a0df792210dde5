// An OpenID Connect provider on loopback: node provider.cjs PORT REDIRECT_URI CLIENT_SECRET PEOPLE.json
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");

const [port, redirectUri, secret, people] = process.argv.slice(2);

import(pathToFileURL(require.resolve("oidc-provider"))).then(({ default: Provider }) => {
  new Provider(`http://127.0.0.1:${port}`, {
    clients: [{ client_id: "memoryhub", client_secret: secret, redirect_uris: [redirectUri] }],
    claims: { openid: ["sub"], profile: ["preferred_username"], groups: ["groups"] },
    pkce: { required: () => true },
    // Read each time, so that a test can move someone to other groups.
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...JSON.parse(readFileSync(people))[sub] }) }),
  }).listen(port, "127.0.0.1");
});
