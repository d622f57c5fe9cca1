// The web application: a page, and one route for its chats.

import { readFile } from "node:fs/promises";
import { env } from "node:process";
import { serve } from "@hono/node-server";
import { Client } from "anabranch";
import { serveChat } from "anabranch/ai-sdk";
import { build } from "esbuild";
import { Hono } from "hono";
import { getCookie, setCookie } from "hono/cookie";

const client = new Client(env.ANABRANCH_URL ?? "http://127.0.0.1:7420");
const page = await readFile(`${import.meta.dirname}/index.html`, "utf8");
const entryPoints = [`${import.meta.dirname}/page.jsx`];
const script = await build({ entryPoints, bundle: true, write: false, jsx: "automatic" });
const app = new Hono();

app.get("/", (context) => {
  // A random cookie stands in for a sign-in. A real application takes the user from its own.
  const user = getCookie(context, "user") ?? crypto.randomUUID();
  setCookie(context, "user", user, { httpOnly: true, sameSite: "Lax" });
  return context.html(page);
});

app.get("/page.js", (context) =>
  context.body(script.outputFiles[0].text, 200, { "content-type": "text/javascript" }),
);

app.post("/api/chat", (context) => {
  const [request, user] = [context.req.raw, getCookie(context, "user")];
  if (!user) return context.text("Sign in first.", 401);
  return serveChat(request, { client, queue: "chat", user });
});

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(env.PORT ?? 3000) }, ({ port }) =>
  console.log(`listening on http://127.0.0.1:${port}`),
);
