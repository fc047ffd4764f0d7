// Draws the pages that experiment.py describes. Text only ever enters the page as text nodes.
"use strict";

const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
const spoken = document.querySelector("#spoken"); // for screen readers
const address = new URLSearchParams(location.search);
const MOST_WAITS = 15; // choices made by waiting, after which we ask whether anybody is there
let waits = MOST_WAITS;
let recruit = ""; // the recruiter's id
let keys = {}; // what each key does now
let timer;

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// make("p.quiet", "Some text") is <p class="quiet">Some text</p>.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function button(kind, label, onclick) {
  return Object.assign(make(`button.${kind}`, label), { type: "button", onclick });
}

// Blank lines part paragraphs. One that starts with "# " is a heading, and with "- " a list.
function prose(text) {
  const spaced = text.replace(/^# .*/gm, "\n$&\n").replace(/:\n- /g, ":\n\n- ");
  return spaced.trim().split(/\n\s*\n/).map((part) => {
    if (part.startsWith("# ")) return make("h2", part.slice(2));
    if (part.startsWith("- ")) return make("ul", part.slice(2).split("\n- ").map((item) => make("li", item)));
    return make("p", part);
  });
}

// Send until the server answers. It counts a repeated request once, and then we ask where we are.
async function send(message) {
  for (let tries = 0; ; tries++) {
    try {
      const response = await fetch("api", {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ ...message, id: recruit }),
        signal: AbortSignal.timeout(15000),
      });
      if (response.status === 409) return { ...(await send({ do: "look" })), wasStale: true };
      if (response.status !== 429 && response.status < 500) {
        const reply = await response.json();
        trouble.textContent = reply.refusal || "";
        return reply.refusal ? null : reply;
      }
    } catch {
      // The connection is lost, or the server is restarting.
    }
    if (tries) trouble.textContent = "Reconnecting. Your progress is saved, so please keep this page open.";
    await sleep(Math.min(0.3 * (tries + 1), 3));
  }
}

async function go(message) {
  if (main.inert) return;
  main.inert = true;
  const page = await send(message);
  main.inert = false;
  if (page) show(page);
}

function draw(name, ...parts) {
  clearTimeout(timer);
  keys = {};
  if (name !== "choice" || main.dataset.page !== "outcome") scrollTo(0, 0);
  main.dataset.page = name;
  main.replaceChildren(...parts.flat().filter(Boolean));
}

function show(page) {
  document.title = page.title || "Study";
  if (page.page !== "consent") localStorage.removeItem(`request ${recruit}`);
  PAGES[page.page](page);
}

function consent(page) {
  const field = Object.assign(make("input"), { maxLength: 200, autocomplete: "off" });
  const asks = page.id_parameter && !recruit;
  const agree = () => {
    if (asks) recruit = field.value.trim();
    if (recruit) address.set(page.id_parameter, recruit);
    if (recruit) history.replaceState(null, "", `?${address}`); // so that a reload finds the session
    // Kept until it is answered, so that the server knows it again even after a reload.
    localStorage[`request ${recruit}`] ||= crypto.getRandomValues(new Uint32Array(4)).join("-").padEnd(16, "-");
    go({ do: "consent", request: localStorage[`request ${recruit}`] });
  };
  draw("consent",
    make("h1", page.title || "Welcome"),
    prose(page.text),
    asks && make("label.field", "Your participant id", field),
    make("div.actions",
      button("primary", "I agree to take part", agree),
      button("plain", "I do not agree", () => go({ do: "decline" }))));
}

function instructions(page) {
  const questions = page.questions.map((question, number) =>
    make("fieldset", make("legend", question.text), question.choices.map((choice, value) =>
      make("label", Object.assign(make("input"), { type: "radio", name: number, value, required: true }), choice))));
  const start = make("button.primary", questions.length ? "Check my answers" : "Start");
  const form = make("form", questions, make("div.actions", start));
  form.onsubmit = (event) => {
    event.preventDefault();
    go({ do: "answer", tries: page.tries, answers: [...new FormData(form).values()].map(Number) });
  };
  const warning = "At least one answer was not right. Please read the instructions again. You have one more try.";
  draw("instructions",
    make("h1", "Instructions"),
    page.tries && make("p.warning", warning),
    prose(page.text),
    questions.length && [make("h2", "Before you start"), make("p", "You have two tries at these questions.")],
    form);
  if (page.tries) spoken.textContent = warning;
  if (!questions.length) start.focus({ preventScroll: true });
}

function percent(chance) {
  if (chance > 0 && chance < 0.001) return "<0.1%";
  return chance < 1 && chance > 0.999 ? ">99.9%" : `${Number((100 * chance).toFixed(1))}%`;
}

function oddsRow([outcome, chance]) {
  const bar = make("span.bar", make("span"));
  bar.firstChild.style.width = `${100 * chance}%`;
  return make("span.odds", make("span", outcome), bar, make("b", percent(chance)));
}

function header(page) {
  const progress = Object.assign(make("progress"), { value: page.progress, ariaLabel: "Progress" });
  return make("header", progress, make("span.total", page.total));
}

function choice(page) {
  const waited = page.options.findIndex((option) => option.after !== null);
  if (page.notice || (waited >= 0 && waits >= MOST_WAITS)) return notice(page);
  const focused = [...main.querySelectorAll(".option")].findIndex((one) => one.matches(":focus-visible"));
  const outcome = make("p.outcome");
  const buttons = page.options.map((option, index) => {
    const symbol = [...page.symbols][index];
    return button(symbol ? "option.card" : "option", [
      symbol && make("span.symbol", symbol),
      make("span.name", option.name),
      ...option.details.map((detail) => make("span.detail", detail)),
      ...option.odds.map(oddsRow),
    ], (event) => choose(index, event.timeStamp));
  });
  const visible = buttons.filter((_, index) => page.options[index].after === null);
  const options = make("div.options", visible);
  const help = make("details", make("summary", "Instructions"), prose(page.instructions));
  draw("choice",
    header(page),
    make("h1", page.heading),
    page.facts.map((fact) => make("p.fact", fact)),
    page.tiles.length && make("div.tiles", page.tiles.map((tile) => make("span", tile))),
    outcome, options, help);
  if (page.outcome) outcome.append(make("span.earlier", `Last time: ${page.outcome}`));
  main.dataset.trial = page.trial;
  spoken.textContent = [page.heading, ...page.facts].join(". ");

  visible.slice(0, 9).forEach((one, index) => {
    keys[index + 1] = one;
    one.append(make("kbd", visible.length === 1 ? "Space" : String(index + 1)));
  });
  if (visible.length === 1) keys[" "] = visible[0];
  if (visible.length > 1 && visible.length < 4) Object.assign(keys, { ArrowLeft: visible[0], ArrowRight: visible.at(-1) });

  visible[focused]?.focus({ preventScroll: true }); // for those who choose by Tab and Enter

  const shownAt = performance.now();
  const wait = () => {
    const isAway = () => document.hidden || help.open; // then waiting is no choice
    timer = setTimeout(() => (isAway() ? wait() : choose(waited, performance.now())), 1000 * page.options[waited].after);
  };
  if (waited >= 0) wait();

  async function choose(index, now) {
    if (main.dataset.page !== "choice") return;
    main.dataset.page = "outcome";
    clearTimeout(timer);
    buttons[index].classList.add("chosen");
    waits = index === waited ? waits + 1 : 0;
    const seconds = Math.max(0, Math.round(now - shownAt)) / 1000;
    const next = await send({ do: "choose", trial: page.trial, position: index + 1, seconds });
    if (!next) return;
    // The stored choice may be another tab's, and then its outcome is not this option's.
    if (next.wasStale) buttons[index].classList.remove("chosen");
    const told = next.wasStale ? "This choice had been saved already" : next.outcome;
    outcome.replaceChildren(told ? make("strong", told) : "");
    spoken.textContent = told || "";
    if (next.total && !next.notice) main.querySelector(".total").textContent = next.total;
    await sleep(page.pause);
    show(next);
  }
}

function notice(page) {
  const text = page.notice || "Ready?";
  const next = button("primary", "Continue", () => {
    waits = 0;
    choice({ ...page, notice: "", outcome: "" });
  });
  draw("notice", header(page), make("h1", text), make("p.fact", "Take a break if you like."), make("div.actions", next));
  spoken.textContent = text;
  next.focus();
}

function end(page) {
  const link = page.url && Object.assign(make("a.primary", "Return to the recruiting site"), { href: page.url });
  draw("end",
    make("h1", "Thank you"),
    prose(page.text),
    page.code && [make("p", "Your code is:"), make("p.code", page.code)],
    link ? [make("p", "You will be taken back in a moment."), make("div.actions", link)] : make("p", "You may close this page."));
  spoken.textContent = page.text;
  if (link) timer = setTimeout(() => location.assign(page.url), 5000);
}

const PAGES = { consent, instructions, choice, end };

addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
  const target = keys[event.key];
  if (!target || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  if (!event.repeat) target.click(); // a key that is held down chooses once
});

// The server says which part of the address is the id.
send({ do: "look" }).then(async (page) => {
  recruit = (address.get(page.id_parameter) || "").trim();
  const own = recruit ? await send({ do: "look" }) : page;
  if (own) show(own);
});
