// Signing in and out, this month's usage, and tokens.

import { announce, api, endSession, get } from "./api.js";
import { codeBlock } from "./code.js";
import { ask, badge, button, fill, h, logo, notice, sheet, table, when } from "./dom.js";

export function signInView(problem, signIn) {
  const token = h("input", { type: "password", "aria-label": "Token", placeholder: "spx_p_…", required: true });
  const fault = h("div", { role: "alert" }, problem && notice(problem));
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(token.value).catch((error) => fill(fault, notice(error.message)));
  };
  return h("main.scroll.centre", h("form.card.stack.narrow", { onsubmit },
    logo(),
    h("h1", "Sign in to Splox"),
    h("p.muted", "Paste the token from your operator, or open the address that ", h("code", "splox up"), " printed."),
    token,
    fault,
    h("button.primary", "Sign in"),
  ));
}

const dollars = (usd) => usd.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: 4 });

export async function accountView() {
  const [me, usage] = await Promise.all([get("me"), get("usage")]);
  const [list, fresh] = [h("div"), h("div.stack")];

  async function showTokens() {
    const tokens = await get("tokens");
    const session = tokens.find(({ id }) => id === me.token_id);
    const marks = { [me.token_id]: "this browser", [session?.parent_id]: "signed this browser in" };
    const rows = tokens.map((token) => [
      [token.name, " ", marks[token.id] && badge(marks[token.id], "good")],
      when(token.created_at * 1000),
      token.expires_at ? when(token.expires_at * 1000) : "never",
      button("Revoke", () => revoke(token), "quiet"),
    ]);
    fill(list, table(["Name", "Made", "Expires", ""], rows));
  }

  async function revoke({ id, name }) {
    const text = "Whatever uses it is signed out, and so are the browsers that signed in with it.";
    if (!(await ask(`Revoke ${name}?`, { text, verb: "Revoke", style: "danger" }))) return;
    await api("DELETE", ["tokens", id]).then(showTokens);
  }

  async function create() {
    const name = await ask("Name the new token", { value: "", verb: "Create" });
    if (!name) return;
    const { token } = await api("POST", "tokens", { name });
    fill(fresh, notice("Copy it now. It is not shown again.", "warn"), codeBlock(token));
    await showTokens();
  }

  const signOut = () => endSession().then(() => announce("signed-out"));
  const figure = (used, budget, spell) =>
    h(`div.stack.${budget == null || used < 0.8 * budget ? "plain" : used < budget ? "warn" : "bad"}`,
      h("p", h("strong.delta", spell(used)), h("span.muted", budget == null ? "" : ` of ${spell(budget)}`)),
      budget != null && h("progress", { value: budget ? used / budget : 1, "aria-label": "Share of the budget" }),
      budget != null && used >= budget && notice("This budget is spent. The platform's operator can raise it."),
    );
  const models = usage.models.map(({ model, requests, input_tokens, output_tokens, usd }) => [
    model,
    ...[requests, input_tokens, output_tokens].map((number) => number.toLocaleString()),
    usd == null ? "no price" : dollars(usd),
  ]);
  await showTokens();
  return sheet(me.name, "What you have used, and what can act as you.",
    h("section.card.stack",
      h("h2", "This month"),
      h("div.halves",
        figure(usage.usd, usage.budget_usd, dollars),
        figure(usage.tokens, usage.budget_tokens, (tokens) => `${tokens.toLocaleString()} tokens`),
      ),
      models.length > 0 && table(["Model", "Requests", "Tokens in", "Tokens out", "Cost"], models),
    ),
    h("section.card.stack", h("div.row", h("h2.grow", "Tokens"), button("New token", create)), fresh, list),
    h("div.row", button("Sign out", signOut)),
  );
}
