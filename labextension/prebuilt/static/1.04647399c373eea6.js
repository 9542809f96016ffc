"use strict";(self.rspackChunkcellwall_lab=self.rspackChunkcellwall_lab||[]).push([[1],{25(e,a,r){var o=r(26),t=r.n(o),n=r(27),i=(r.n(n))()(t());i.push([e.id,`/* The tray of an agent's cells. */

.cw-Agent {
  display: flex;
  flex-direction: column;
  height: 100%;
  border-top: var(--jp-border-width) solid var(--jp-border-color1);
  background: var(--jp-layout-color0);
}
.cw-Agent > header {
  flex: none;
  height: 35px;
}
.cw-Agent > ol {
  position: relative;
  flex: 1;
  margin: 0;
  padding: 0;
  overflow: auto;
}
.cw-Agent-run {
  display: flex;
  align-items: flex-start;
  gap: 8px;
  padding: 8px 8px 4px 12px;
}
.cw-Agent-prompt {
  flex: none;
  min-width: 10ch;
  padding-top: 5px;
  color: var(--jp-brand-color1);
  font: var(--jp-code-font-size) var(--jp-code-font-family);
}
.cw-Agent-body {
  flex: 1;
  min-width: 0;
}
.cw-Agent-body > pre {
  margin: 0;
  padding: 4px 6px;
  border: var(--jp-border-width) dashed var(--jp-border-color1);
  background: var(--jp-cell-editor-background);
  color: var(--jp-content-font-color1);
  font: var(--jp-code-font-size) / var(--jp-code-line-height) var(--jp-code-font-family);
  overflow-wrap: anywhere;
  white-space: pre-wrap;
}
.cw-Agent .jp-OutputPrompt {
  display: none;
}
@media print {
  .cw-Agent {
    display: none;
  }
}
`,""]),r.d(a,{},{A:i})},28(e,a,r){var o=r(26),t=r.n(o),n=r(27),i=(r.n(n))()(t());i.push([e.id,`/* Pending changes: their tree in the panel, and the diff. */

.cw-Changes {
  padding: 0 6px 0 4px;
}
.cw-Panel .cw-Folder > ul {
  padding-left: 8px;
}
.cw-Folder-name,
.cw-Change-link {
  min-width: 0;
  padding: 0;
  overflow: hidden;
  border: none;
  background: none;
  color: inherit;
  font: inherit;
  text-align: left;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.cw-Folder-name {
  display: flex;
  flex: 1;
  align-items: center;
  gap: 2px;
  height: 24px;
  cursor: pointer;
}
.cw-Folder-name .cw-name {
  margin-right: 4px;
  font-weight: 600;
}
.cw-Folder-name[aria-expanded='false'] .cw-icon {
  transform: rotate(-90deg);
}
.cw-Change-link:hover:enabled {
  color: var(--jp-content-link-color);
  text-decoration: underline;
  cursor: pointer;
}

.cw-Change {
  padding-bottom: 3px;
}
.cw-Change-kind {
  flex: none;
  width: 14px;
  color: var(--jp-info-color1);
  font-family: var(--jp-code-font-family);
  font-weight: 700;
  text-align: center;
}
.cw-Change[data-kind='added'] .cw-Change-kind {
  color: var(--jp-success-color1);
}
.cw-Change[data-kind='modified'] .cw-Change-kind {
  color: var(--jp-warn-color1);
}
.cw-Change:is([data-kind='deleted'], [data-kind='conflict']) .cw-Change-kind {
  color: var(--jp-error-color1);
}
.cw-Change[data-kind='deleted'] .cw-Change-name {
  text-decoration: line-through;
}
.cw-Change[data-kind='conflict'] {
  margin: 0 0 6px 8px;
  padding: 4px 0 4px 2px;
  border-left: 3px solid var(--jp-error-color1);
  background: color-mix(in srgb, var(--jp-error-color1) 8%, transparent);
}
.cw-Change-facts,
.cw-Change-choices {
  padding-left: 18px;
  overflow-wrap: anywhere;
}
.cw-Change-origin,
.cw-Change-choices {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 2px 8px;
}
.cw-Change-origin .cw-tag {
  white-space: normal;
}
.cw-Change-choices .cw-button {
  margin-top: 4px;
  border: var(--jp-border-width) solid var(--jp-border-color1);
}

.cw-Diff {
  width: 860px;
  max-width: 100%;
}
.cw-Diff pre {
  max-height: 300px;
  margin: 8px 0;
  overflow: auto;
  border: var(--jp-border-width) solid var(--jp-border-color2);
  font-family: var(--jp-code-font-family);
  font-size: var(--jp-code-font-size);
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}
.cw-Diff pre div {
  padding: 0 8px 0 calc(8px + 2ch);
  text-indent: -2ch; /* So that a wrapped line cannot pass for one of its own. */
}
.cw-Diff :is([data-line='head'], [data-line='place']) {
  color: var(--jp-ui-font-color2);
}
.cw-Diff [data-line='added'] {
  background: color-mix(in srgb, var(--jp-success-color1) 20%, transparent);
}
.cw-Diff [data-line='deleted'] {
  background: color-mix(in srgb, var(--jp-error-color1) 20%, transparent);
}
`,""]),r.d(a,{},{A:i})},29(e,a,r){var o=r(26),t=r.n(o),n=r(27),i=(r.n(n))()(t());i.push([e.id,`/* What the badge, the cards and the panel share. Colours are the theme's. */

.cw-icon {
  display: inline-flex;
  flex: none;
}
.cw-icon svg {
  width: 16px;
  height: 16px;
}

.cw-button {
  display: inline-flex;
  flex: none;
  align-items: center;
  gap: 4px;
  height: 24px;
  padding: 0 8px;
  border: none;
  border-radius: var(--jp-border-radius);
  background: none;
  color: var(--jp-ui-font-color1);
  font: inherit;
  white-space: nowrap;
  cursor: pointer;
}
.cw-button.cw-mod-icon {
  padding: 0 3px;
}
.cw-button:hover:enabled {
  background: var(--jp-layout-color2);
}
.cw-button:active:enabled {
  background: var(--jp-layout-color3);
}
.cw-button:disabled {
  opacity: 0.35;
  cursor: default;
}
.cw-button.cw-mod-primary {
  background: var(--jp-accept-color-normal, var(--jp-brand-color1));
  color: white; /* As in Jupyter's dialogs, in both themes. */
}
.cw-button.cw-mod-primary:hover:enabled {
  background: var(--jp-accept-color-hover, var(--jp-brand-color0));
}

.cw-button:focus-visible,
.cw-Badge-pill:focus-visible,
.cw-Panel :is(button, summary):focus-visible {
  outline: 2px solid var(--jp-focus-outline-color, var(--jp-brand-color1));
  outline-offset: -2px;
}
.cw-button.cw-mod-primary:focus-visible {
  outline-offset: 1px;
}

.cw-actions {
  display: flex;
  flex: none;
  margin-left: auto;
}
.cw-name {
  min-width: 0;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.cw-detail {
  color: var(--jp-ui-font-color2);
  font-size: calc(var(--jp-ui-font-size1) - 1px);
}
.cw-note {
  margin: 0;
  color: var(--jp-ui-font-color2);
  line-height: 1.4;
  overflow-wrap: anywhere;
}

.cw-tag.cw-mod-warning {
  padding: 0 6px;
  border: var(--jp-border-width) solid var(--jp-warn-color1);
  border-radius: 9px;
  font-size: var(--jp-ui-font-size0);
  line-height: 16px;
  white-space: nowrap;
}

.cw-meter {
  display: block;
  height: 4px;
  overflow: hidden;
  border-radius: 2px;
  background: var(--jp-layout-color3);
}
.cw-meter > span {
  border-radius: inherit;
  display: block;
  height: 100%;
  background: var(--jp-brand-color1);
}
.cw-meter.cw-mod-high > span {
  background: var(--jp-warn-color1);
}
`,""]),r.d(a,{},{A:i})},30(e,a,r){var o=r(26),t=r.n(o),n=r(27),i=(r.n(n))()(t());i.push([e.id,`/* The badge. It drops its lesser facts as the toolbar narrows; its tooltip keeps them all. */

.jp-Toolbar > .jp-Toolbar-item.cw-Badge {
  display: flex;
  flex: 1000 1 0;
  align-items: center;
  justify-content: flex-end;
  min-width: 0;
  overflow: hidden;
  container-type: inline-size;
}
.jp-Toolbar > .jp-Toolbar-item.cw-Badge:empty {
  flex-grow: 0;
}

.cw-Badge-pill {
  display: flex;
  flex: 0 1 auto;
  align-items: center;
  gap: 6px;
  min-width: 0;
  height: 22px;
  margin-right: 4px;
  padding: 0 9px 0 5px;
  border: var(--jp-border-width) solid var(--jp-border-color2);
  border-radius: var(--jp-border-radius);
  background: none;
  color: var(--jp-ui-font-color1);
  font-family: var(--jp-ui-font-family);
  font-size: calc(var(--jp-ui-font-size1) - 1px);
  font-variant-numeric: tabular-nums;
  white-space: nowrap;
  cursor: pointer;
}
.cw-Badge-pill:hover {
  background: var(--jp-layout-color2);
}
.cw-Badge-pill:is([data-state='idle'], [data-state='busy']) .jp-icon3[stroke] {
  stroke: var(--jp-success-color1);
}
.cw-Badge-pill[data-state='moving'] .jp-icon3[stroke] {
  stroke: var(--jp-brand-color1);
}
.cw-Badge-pill[data-state='stopped'] .jp-icon3[stroke] {
  stroke: var(--jp-warn-color1);
}

.cw-Badge-changes {
  position: relative;
  padding: 0 6px;
  border-radius: 8px;
  background: var(--jp-accept-color-normal, var(--jp-brand-color1));
  color: white;
  line-height: 16px;
}
.cw-Badge-network,
.cw-Badge-memory,
.cw-Badge-state {
  padding-left: 6px;
  border-left: var(--jp-border-width) solid var(--jp-border-color2);
  line-height: 14px;
}
.cw-Badge-pill > * {
  flex: none;
}
.cw-Badge-network[data-open='true'] {
  flex: 0 1 auto;
  min-width: 0;
  max-width: 16em;
  overflow: hidden;
  text-overflow: ellipsis;
  font-weight: 600;
}
.cw-Badge-memory {
  display: flex;
  align-items: center;
  gap: 5px;
}
.cw-Badge-memory .cw-meter {
  width: 24px;
}

/* The count takes the room of the lesser facts. */
@container (max-width: 510px) {
  .cw-Badge-pill[data-changes='true'] :is(.cw-Badge-limit, .cw-Badge-noun) {
    display: none;
  }
}
@container (max-width: 420px) {
  .cw-Badge-pill[data-changes='true'] .cw-Badge-memory {
    display: none;
  }
  .cw-Badge-limit {
    display: none;
  }
}
@container (max-width: 370px) {
  .cw-Badge-memory > span:last-child {
    display: none;
  }
}
@container (max-width: 315px) {
  .cw-Badge-pill:not([data-state='hibernated']) .cw-Badge-network[data-open='false'] {
    display: none;
  }
}
@container (max-width: 290px) {
  .cw-Badge-pill[data-changes='true'] .cw-Badge-state {
    display: none;
  }
}
@container (max-width: 230px) {
  .cw-Badge-network,
  .cw-Badge-memory {
    display: none;
  }
}
@container (max-width: 190px) {
  .cw-Badge-backend {
    display: none;
  }
  .cw-Badge-state {
    padding: 0;
    border: none;
  }
}
@container (max-width: 135px) {
  .cw-Badge-pill:not([data-state='hibernated']) {
    margin: 0;
    padding: 0 3px;
  }
  .cw-Badge-pill:not([data-state='hibernated']) .cw-Badge-state {
    display: none;
  }
}
@container (max-width: 85px) {
  .cw-Badge-changes {
    margin: -10px -3px 0 -14px;
    padding: 0 3px;
    font-size: 9px;
    line-height: 11px;
  }
  .cw-Badge-pill {
    margin: 0;
    padding: 0 3px;
  }
  .cw-Badge-state {
    display: none;
  }
}

/* The offer to resume. */

.cw-Resume {
  display: flex;
  align-items: center;
  gap: 8px;
  box-sizing: border-box;
  height: 100%;
  padding: 0 8px 0 12px;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
  background: color-mix(in srgb, var(--jp-brand-color1) 10%, var(--jp-layout-color1));
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.cw-Resume-text {
  flex: 1;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

/* Cells that are not in the kernel's state. */

.jp-Cell[data-cellwall-stale] .jp-InputPrompt {
  text-decoration: line-through;
}
.jp-Cell[data-cellwall-stale] .jp-InputArea-editor {
  border-style: dashed;
  border-color: var(--jp-warn-color1);
}
.jp-Cell[data-cellwall-stale] .jp-OutputArea-output {
  opacity: 0.6;
}
.jp-Cell[data-cellwall-reused]::after {
  content: attr(data-cellwall-reused);
}
.jp-Cell[data-cellwall-stale]::after {
  content: attr(data-cellwall-stale);
}
.jp-Cell[data-cellwall-reused]::after,
.jp-Cell[data-cellwall-stale]::after {
  display: block;
  margin: 2px 0 0 calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width) + 4px);
  color: var(--jp-ui-font-color2);
  font-family: var(--jp-ui-font-family);
  font-size: calc(var(--jp-ui-font-size1) - 1px);
}

/* Artifact cards. */

.jp-OutputArea-output.cw-Cards {
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.cw-Cards > * {
  max-width: 720px;
  margin: 4px 0;
}
.cw-Card {
  border: var(--jp-border-width) solid var(--jp-border-color2);
  border-radius: var(--jp-border-radius);
}
.cw-Card-head {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 0 8px;
  min-height: 24px;
  padding: 3px 3px 3px 8px;
}
.cw-Card-head .cw-name {
  max-width: calc(100% - 24px);
  font-weight: 600;
}

.cw-Card-remark {
  margin: 0;
  padding: 0 8px 5px 32px;
  overflow-wrap: anywhere;
}
.cw-Cards-foot {
  display: flex;
  justify-content: flex-end;
}
.cw-Skipped {
  max-width: 560px;
  overflow-wrap: anywhere;
}
.cw-Skipped ul {
  max-height: 240px;
  padding-left: 20px;
  overflow-y: auto;
}

/* Contained, so that a wide table scrolls here and does not widen the cell. */
.cw-Card-preview {
  padding: 6px 8px;
  overflow-x: auto;
  border-top: var(--jp-border-width) solid var(--jp-border-color2);
  font-size: calc(var(--jp-ui-font-size1) - 1px);
  contain: inline-size;
}
.cw-Card-preview img {
  display: block;
  max-width: min(100%, 320px);
  max-height: 140px;
  background: white;
}
.cw-Card-preview table {
  border-collapse: collapse;
  font-variant-numeric: tabular-nums;
}
.cw-Card-preview :is(th, td) {
  padding: 2px 8px;
  text-align: right;
  white-space: nowrap;
}
.cw-Card-preview th {
  border-bottom: var(--jp-border-width) solid var(--jp-border-color1);
}
.cw-Card-preview tbody tr:nth-child(even) {
  background: var(--jp-rendermime-table-row-background);
}
.jp-OutputArea-output .cw-Card-preview pre {
  margin: 0;
  font-family: var(--jp-code-font-family);
  white-space: pre;
}

/* A chart's still picture is for where its frame cannot draw. */
.cellwall-frame > iframe + img {
  display: none;
}
`,""]),r.d(a,{},{A:i})},34(e,a,r){var o=r(26),t=r.n(o),n=r(27),i=(r.n(n))()(t());i.push([e.id,`.cw-SealedWidget {
  flex: 1 1 auto;
  min-width: 0;
}

.cw-SealedWidget > .cellwall-frame {
  height: 40px;
  overflow: hidden;
}

.cw-SealedWidget iframe {
  display: block;
  width: 100%;
  height: 100%;
  border: 0;
}

.cw-Offer .cw-note {
  margin-left: 8px;
}

.cw-Offer pre {
  margin: 4px 0;
  color: var(--jp-content-font-color1);
  font: var(--jp-code-font-size) var(--jp-code-font-family);
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}
`,""]),r.d(a,{},{A:i})},31(e,a,r){var o=r(26),t=r.n(o),n=r(27),i=(r.n(n))()(t());i.push([e.id,`.cw-Panel {
  min-width: var(--jp-sidebar-min-width);
  overflow-y: auto !important; /* Lumino hides a widget's overflow. */
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.cw-Panel :is(ol, ul) {
  margin: 0;
  padding: 0;
  list-style: none;
}
.cw-Panel-title {
  margin: 0;
  padding: 8px 12px;
  overflow: hidden;
  font-size: var(--jp-ui-font-size1);
  font-weight: 600;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.cw-Panel .cw-note {
  padding: 4px 12px 8px;
}
.cw-alert {
  margin: 4px 12px 8px;
  padding: 2px 0 2px 8px;
  border-left: 3px solid var(--jp-warn-color1);
  line-height: 1.4;
  overflow-wrap: anywhere;
}

.cw-Section-head {
  display: flex;
  align-items: center;
  padding-right: 6px;
  border-block: var(--jp-border-width) solid var(--jp-border-color2);
}
.cw-Section-head h3 {
  flex: 1;
  margin: 0;
  font-size: var(--jp-ui-font-size0);
}
.cw-Section-head h3 button {
  display: flex;
  align-items: center;
  gap: 2px;
  width: 100%;
  height: 28px;
  padding: 0 4px;
  border: none;
  background: none;
  color: inherit;
  font: inherit;
  text-transform: uppercase;
  cursor: pointer;
}
.cw-Section-head [aria-expanded='false'] .cw-icon {
  transform: rotate(-90deg);
}
.cw-Section-body {
  padding: 4px 0;
}

.cw-Item {
  position: relative;
  padding: 1px 6px 5px 12px;
}
.cw-Item-head {
  display: flex;
  align-items: center;
  gap: 4px;
}
.cw-Item summary {
  margin-top: 2px;
  cursor: pointer;
}

.cw-Timeline .cw-Item {
  padding-left: 28px;
}
.cw-Timeline .cw-Item::before {
  content: '';
  position: absolute;
  top: 9px;
  left: 12px;
  box-sizing: border-box;
  width: 9px;
  height: 9px;
  border: 2px solid var(--jp-brand-color1);
  border-radius: 50%;
}
.cw-Timeline .cw-Item[data-kind='named']::before {
  background: var(--jp-brand-color1);
}
.cw-Timeline .cw-Item:not(:last-child)::after {
  content: '';
  position: absolute;
  top: 21px;
  bottom: -6px;
  left: 16px;
  width: 1px;
  background: var(--jp-border-color1);
}
.cw-Timeline-cell {
  display: block;
  max-width: 100%;
  padding: 1px 0;
  overflow: hidden;
  border: none;
  background: none;
  color: var(--jp-ui-font-color2);
  font: inherit;
  font-size: calc(var(--jp-ui-font-size1) - 1px);
  text-overflow: ellipsis;
  white-space: nowrap;
}
.cw-Timeline-cell:hover:enabled {
  color: var(--jp-content-link-color);
  cursor: pointer;
}
.cw-Timeline-cell code {
  font-family: var(--jp-code-font-family);
  font-size: var(--jp-ui-font-size0);
}

.cw-Operation {
  display: block;
  padding: 4px 12px;
  overflow-wrap: anywhere;
}
.cw-Operation progress {
  display: block;
  width: 100%;
  accent-color: var(--jp-brand-color1);
}

.cw-Facts {
  display: grid;
  grid-template-columns: auto minmax(0, 1fr);
  align-items: baseline;
  gap: 5px 12px;
  margin: 0;
  padding: 4px 12px;
  font-size: calc(var(--jp-ui-font-size1) - 1px);
}
.cw-Facts dt {
  color: var(--jp-ui-font-color2);
}
.cw-Facts dd {
  margin: 0;
  overflow-wrap: anywhere;
}
.cw-Facts .cw-meter {
  margin-top: 3px;
}
.cw-Facts .jp-HTMLSelect.jp-DefaultStyle select {
  width: 100%;
  padding-left: 6px;
  border: var(--jp-border-width) solid var(--jp-border-color2);
  border-radius: var(--jp-border-radius);
  font-size: inherit;
}
`,""]),r.d(a,{},{A:i})},32(e,a,r){var o=r(26),t=r.n(o),n=r(27),i=(r.n(n))()(t());i.push([e.id,`/* A request. Every rule starts outside the outputs, so that an output gains nothing by these class names. */

.jp-Cell > .cw-Requests {
  position: sticky; /* In view at once, even below a long traceback. */
  bottom: 4px;
  z-index: 1;
  max-width: calc(730px + var(--jp-cell-prompt-width));
}
.jp-Cell > .cw-Requests .cw-Request {
  display: flex;
  margin: 6px 0 2px calc(var(--jp-cell-collapser-width) + 2px);
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request {
  border: var(--jp-border-width) solid var(--jp-brand-color1);
  border-radius: var(--jp-border-radius);
  background: color-mix(in srgb, var(--jp-brand-color1) 7%, var(--jp-layout-color1));
  color: var(--jp-ui-font-color1);
  font-family: var(--jp-ui-font-family);
  font-size: var(--jp-ui-font-size1);
  line-height: 1.4;
}

.jp-Cell > .cw-Requests .cw-Request-seal {
  display: flex;
  flex: 0 0 calc(var(--jp-cell-prompt-width) - 3px);
  flex-direction: column;
  align-items: center;
  justify-content: center;
  gap: 2px;
  background: var(--jp-accept-color-normal, var(--jp-brand-color1));
  color: white;
  font-size: var(--jp-ui-font-size0);
}
.jp-Cell > .cw-Requests .cw-Request-seal svg {
  width: 22px;
  height: 22px;
}
.jp-Cell > .cw-Requests .cw-Request-seal .jp-icon3[stroke] {
  stroke: white;
}

:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request-body {
  min-width: 0;
  padding: 8px 12px;
  overflow-wrap: anywhere;
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request-title {
  margin: 0;
  font-weight: 600;
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request code {
  font-family: var(--jp-code-font-family);
  font-size: calc(var(--jp-ui-font-size1) - 1px);
  white-space: pre-wrap;
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request-exposes {
  margin: 2px 0 8px;
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request-line {
  margin: 2px 0;
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request-trust {
  margin: 6px 0 0;
  color: var(--jp-ui-font-color2);
  font-size: var(--jp-ui-font-size0);
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request-host {
  width: min(100%, 280px);
  margin-bottom: 8px;
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request-answers {
  display: flex;
  flex-wrap: wrap;
  gap: 6px;
}
:is(.jp-Cell > .cw-Requests, #cellwall-panel) .cw-Request-answers .cw-button:not(.cw-mod-primary) {
  border: var(--jp-border-width) solid var(--jp-border-color1);
}

#cellwall-panel .cw-Request {
  margin: 4px 8px 8px;
}
#cellwall-panel .cw-Request-seal {
  display: none;
}

/* What a request leaves among the outputs. */

.jp-OutputArea-output.cw-Asked {
  padding: 2px 0 2px 1ch;
  overflow: hidden;
  color: var(--jp-ui-font-color2);
  font-size: calc(var(--jp-ui-font-size1) - 1px);
  text-overflow: ellipsis;
  white-space: nowrap;
  contain: inline-size;
}
.jp-Cell:has(> .cw-Requests) .jp-OutputArea-child:has(> .cw-Asked) {
  display: none;
}

/* Grants in the panel. */

.cw-Grant-subject {
  display: block;
  padding-top: 3px;
  overflow-wrap: anywhere;
}
.cw-Item .cw-alert {
  margin: 0 0 2px;
  font-size: calc(var(--jp-ui-font-size1) - 1px);
}
.cw-Share {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  justify-content: space-between;
  gap: 2px;
  padding: 4px 6px 2px 12px;
}
.cw-Share > :is(input, select),
.cw-Request-host {
  box-sizing: border-box;
  width: calc(100% - 6px);
  height: 24px;
  padding: 0 6px;
  border: var(--jp-border-width) solid var(--jp-border-color1);
  border-radius: var(--jp-border-radius);
  background: var(--jp-input-active-background);
  color: inherit;
  font: inherit;
  font-size: calc(var(--jp-ui-font-size1) - 1px);
}
.cw-Share label {
  display: flex;
  align-items: center;
  gap: 4px;
}
.cw-Share label input {
  margin: 0;
}
`,""]),r.d(a,{},{A:i})},33(e,a,r){var o=r(26),t=r.n(o),n=r(27),i=(r.n(n))()(t());i.push([e.id,`/* Undo: the toolbar's button, each cell's, and steps on the timeline. */

.cw-Undo {
  align-items: center;
}
.cw-Undo .cw-button {
  padding: 0 4px;
  font-size: var(--jp-ui-font-size1);
}

/* In a narrow notebook, the label would push the kernel's name and status into the overflow. */
.jp-NotebookPanel-toolbar:has(.cw-Undo-label) {
  container: cw-toolbar / inline-size;
}
@container cw-toolbar (max-width: 760px) {
  .cw-Undo-label {
    display: none;
  }
}

.cw-Rewind {
  position: absolute;
  top: 7px;
  left: 14px;
  z-index: 1;
  opacity: 0.3;
}
.cw-button.cw-Rewind:disabled {
  opacity: 0;
}
.jp-Cell:is(:hover, .jp-mod-active) > .cw-button.cw-Rewind:disabled {
  opacity: 0.2;
}
.jp-Cell:is(:hover, .jp-mod-active) > .cw-Rewind:enabled,
.cw-Rewind:focus-visible {
  opacity: 1;
}
@media print {
  .cw-Rewind {
    display: none;
  }
}

.cw-Step code {
  font-family: var(--jp-code-font-family);
  font-size: calc(var(--jp-ui-font-size1) - 1px);
}
.cw-Timeline .cw-Item.cw-Step::before {
  top: 11px;
  left: 14px;
  width: 5px;
  height: 5px;
  border: none;
  background: var(--jp-ui-font-color2);
}
.cw-Timeline .cw-Step[data-place='now']::before {
  outline: 2px solid var(--jp-brand-color1);
  background: var(--jp-brand-color1);
}
.cw-Step[data-place='undone'] .cw-name {
  color: var(--jp-ui-font-color2);
  text-decoration: line-through;
}
.cw-Timeline-more {
  margin-left: 20px;
}
`,""]),r.d(a,{},{A:i})},27(e){e.exports=function(e){var a=[];return a.toString=function(){return this.map(function(a){var r="",o=void 0!==a[5];return a[4]&&(r+="@supports (".concat(a[4],") {")),a[2]&&(r+="@media ".concat(a[2]," {")),o&&(r+="@layer".concat(a[5].length>0?" ".concat(a[5]):""," {")),r+=e(a),o&&(r+="}"),a[2]&&(r+="}"),a[4]&&(r+="}"),r}).join("")},a.i=function(e,r,o,t,n){"string"==typeof e&&(e=[[null,e,void 0]]);var i={};if(o)for(var l=0;l<this.length;l++){var p=this[l][0];null!=p&&(i[p]=!0)}for(var c=0;c<e.length;c++){var d=[].concat(e[c]);o&&i[d[0]]||(void 0!==n&&(void 0===d[5]||(d[1]="@layer".concat(d[5].length>0?" ".concat(d[5]):""," {").concat(d[1],"}")),d[5]=n),r&&(d[2]&&(d[1]="@media ".concat(d[2]," {").concat(d[1],"}")),d[2]=r),t&&(d[4]?(d[1]="@supports (".concat(d[4],") {").concat(d[1],"}"),d[4]=t):d[4]="".concat(t)),a.push(d))}},a}},26(e){e.exports=function(e){return e[1]}},19(e){var a=[];function r(e){for(var r=-1,o=0;o<a.length;o++)if(a[o].identifier===e){r=o;break}return r}function o(e,o){for(var t={},n=[],i=0;i<e.length;i++){var l=e[i],p=o.base?l[0]+o.base:l[0],c=t[p]||0,d="".concat(p," ").concat(c);t[p]=c+1;var s=r(d),w={css:l[1],media:l[2],sourceMap:l[3],supports:l[4],layer:l[5]};if(-1!==s)a[s].references++,a[s].updater(w);else{var u=function(e,a){var r=a.domAPI(a);return r.update(e),function(a){a?(a.css!==e.css||a.media!==e.media||a.sourceMap!==e.sourceMap||a.supports!==e.supports||a.layer!==e.layer)&&r.update(e=a):r.remove()}}(w,o);o.byIndex=i,a.splice(i,0,{identifier:d,updater:u,references:1})}n.push(d)}return n}e.exports=function(e,t){var n=o(e=e||[],t=t||{});return function(e){e=e||[];for(var i=0;i<n.length;i++){var l=r(n[i]);a[l].references--}for(var p=o(e,t),c=0;c<n.length;c++){var d=r(n[c]);0===a[d].references&&(a[d].updater(),a.splice(d,1))}n=p}}},21(e){var a={};e.exports=function(e,r){var o=function(e){if(void 0===a[e]){var r=document.querySelector(e);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(e){r=null}a[e]=r}return a[e]}(e);if(!o)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");o.appendChild(r)}},23(e){e.exports=function(e){var a=document.createElement("style");return e.setAttributes(a,e.attributes),e.insert(a,e.options),a}},22(e,a,r){e.exports=function(e){var a=r.nc;a&&e.setAttribute("nonce",a)}},20(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var a=e.insertStyleElement(e);return{update:function(r){var o,t,n;o="",r.supports&&(o+="@supports (".concat(r.supports,") {")),r.media&&(o+="@media ".concat(r.media," {")),(t=void 0!==r.layer)&&(o+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),o+=r.css,t&&(o+="}"),r.media&&(o+="}"),r.supports&&(o+="}"),(n=r.sourceMap)&&"u">typeof btoa&&(o+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(n))))," */")),e.styleTagTransform(o,a,e.options)},remove:function(){var e;null===(e=a).parentNode||e.parentNode.removeChild(e)}}}},24(e){e.exports=function(e,a){if(a.styleSheet)a.styleSheet.cssText=e;else{for(;a.firstChild;)a.removeChild(a.firstChild);a.appendChild(document.createTextNode(e))}}},18(e,a,r){var o=r(19),t=r.n(o),n=r(20),i=r.n(n),l=r(21),p=r.n(l),c=r(22),d=r.n(c),s=r(23),w=r.n(s),u=r(24),f=r.n(u),h=r(25),g={};g.styleTagTransform=f(),g.setAttributes=d(),g.insert=p().bind(null,"head"),g.domAPI=i(),g.insertStyleElement=w(),t()(h.A,g),h.A&&h.A.locals&&h.A.locals;var x=r(28),m={};m.styleTagTransform=f(),m.setAttributes=d(),m.insert=p().bind(null,"head"),m.domAPI=i(),m.insertStyleElement=w(),t()(x.A,m),x.A&&x.A.locals&&x.A.locals;var v=r(29),b={};b.styleTagTransform=f(),b.setAttributes=d(),b.insert=p().bind(null,"head"),b.domAPI=i(),b.insertStyleElement=w(),t()(v.A,b),v.A&&v.A.locals&&v.A.locals;var j=r(30),y={};y.styleTagTransform=f(),y.setAttributes=d(),y.insert=p().bind(null,"head"),y.domAPI=i(),y.insertStyleElement=w(),t()(j.A,y),j.A&&j.A.locals&&j.A.locals;var k=r(31),A={};A.styleTagTransform=f(),A.setAttributes=d(),A.insert=p().bind(null,"head"),A.domAPI=i(),A.insertStyleElement=w(),t()(k.A,A),k.A&&k.A.locals&&k.A.locals;var C=r(32),z={};z.styleTagTransform=f(),z.setAttributes=d(),z.insert=p().bind(null,"head"),z.domAPI=i(),z.insertStyleElement=w(),t()(C.A,z),C.A&&C.A.locals&&C.A.locals;var R=r(33),T={};T.styleTagTransform=f(),T.setAttributes=d(),T.insert=p().bind(null,"head"),T.domAPI=i(),T.insertStyleElement=w(),t()(R.A,T),R.A&&R.A.locals&&R.A.locals;var B=r(34),q={};q.styleTagTransform=f(),q.setAttributes=d(),q.insert=p().bind(null,"head"),q.domAPI=i(),q.insertStyleElement=w(),t()(B.A,q),B.A&&B.A.locals&&B.A.locals}}]);