// Who is deciding, and requests in their name.

import { $, toast } from "./dom.js";
import { ask } from "./link.js";
import { when } from "./state.js";

let naming = "";

// A typed name is kept only as long as the server's `naming` stays the same, so a new `--by` wins over it.
when("welcome", (welcome) => {
  naming = welcome.naming;
  const typed = localStorage.naming === naming && localStorage.by;
  Object.assign($("#by"), { value: typed || welcome.by, readOnly: false });
});
when("run", ({ reviewer }) => reviewer && Object.assign($("#by"), { value: reviewer, readOnly: true }));
$("#by").addEventListener("input", () => Object.assign(localStorage, { by: $("#by").value.trim(), naming }));

// Send a request, and say how it went. Resolves to whether it stood.
export async function send(request, done) {
  const by = $("#by").value.trim();
  if (!by) {
    $("#by").focus();
    toast("Enter your name first: the ledger records who decided.", true);
    return false;
  }
  const reply = await ask({ ...request, by });
  toast(reply.ok ? [reply.waits ? "Agreed" : done, reply.message].filter(Boolean).join(": ") : reply.message, !reply.ok);
  return reply.ok;
}
