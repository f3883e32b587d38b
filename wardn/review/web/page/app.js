// The page's entry. `state.js` keeps what the runs say, and each module below draws one part of the page from it.

import "./actions.js";
import "./activity.js";
import "./alerts.js";
import "./header.js";
import "./keys.js";
import "./past.js";
import "./runs.js";
import { connect } from "./link.js";
import { apply } from "./state.js";

window.addEventListener("hashchange", () => location.reload());
connect(apply);
