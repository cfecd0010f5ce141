// A shop that uses a sidecar over plain HTTP. It needs Node 20 and no package.
// Run it as: SIDECAR=http://127.0.0.1:8080 PORT=3000 node shop.mjs

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const { SIDECAR = "http://127.0.0.1:8080", PORT = "3000", MESHBANDIT_HTTP_TOKEN } = process.env;
const EXPERIMENT = "checkout", CONTROL = "classic", PRICE = 59.9;
const MOST_HELD = 10_000;
let held = 0;

class Refusal extends Error {}

async function ask(path, fields) {
  const response = await fetch(SIDECAR + path, {
    method: "POST",
    headers: MESHBANDIT_HTTP_TOKEN ? { Authorization: `Bearer ${MESHBANDIT_HTTP_TOKEN}` } : {},
    body: JSON.stringify(fields),
    signal: AbortSignal.timeout(1000),
  });
  if (response.ok) return response.json();
  throw new (response.status < 500 ? Refusal : Error)(await response.text());
}

// Without an answer, show the control and leave the ticket as it is.
async function choose(key, ticket, context) {
  try {
    return await ask("/choose", { key, ticket, context, experiment: EXPERIMENT });
  } catch (error) {
    console.error(`showing the control: ${error.message}`);
    return { arm: CONTROL, ticket };
  }
}

// The event has an id, so it counts once however often it is sent.
async function track(event) {
  held += 1;
  try {
    for (;;) {
      try {
        return await ask("/track", event);
      } catch (error) {
        if (error instanceof Refusal || held > MOST_HELD) {
          return console.error(`dropped the event ${event.id}: ${error.message}`);
        }
        await sleep(1000);
      }
    }
  } finally {
    held -= 1;
  }
}

function cookie(request, name) {
  return request.headers.cookie?.match(new RegExp(`(?:^|; *)${name}=([\\w-]+)`))?.[1];
}

const server = createServer(async (request, response) => {
  const key = cookie(request, "visitor") ?? randomUUID(), ticket = cookie(request, "ticket");
  const order = request.url.match(/^\/orders\/([\w-]{1,64})$/)?.[1];
  if (request.method === "GET" && request.url === "/") {
    const device = /Mobi/.test(request.headers["user-agent"] ?? "") ? "phone" : "desktop";
    const choice = await choose(key, ticket, { device });
    const kept = Object.entries({ visitor: key, ticket: choice.ticket }).filter(([, text]) => text);
    const terms = "Max-Age=31536000; Path=/; HttpOnly; SameSite=Lax";
    response.setHeader("Set-Cookie", kept.map(([name, text]) => `${name}=${text}; ${terms}`));
    response.end(`${choice.arm}\n`);
  } else if (request.method === "POST" && order) {
    track({ key, ticket, event: "purchase", value: PRICE, id: order }); // The buyer need not wait.
    response.end("thank you\n");
  } else {
    response.writeHead(404).end();
  }
});
server.listen(Number(PORT), "127.0.0.1", () => console.log(server.address().port));
