"use strict";(self.rspackChunkcellwall_lab=self.rspackChunkcellwall_lab||[]).push([[1],{24(e,r,a){var o=a(25),t=a.n(o),n=a(26),i=(a.n(n))()(t());i.push([e.id,`/* The tray of an agent's cells. */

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
`,""]),a.d(r,{},{A:i})},27(e,r,a){var o=a(25),t=a.n(o),n=a(26),i=(a.n(n))()(t());i.push([e.id,`/* What the badge, the cards and the panel share. Colours are the theme's. */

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
`,""]),a.d(r,{},{A:i})},28(e,r,a){var o=a(25),t=a.n(o),n=a(26),i=(a.n(n))()(t());i.push([e.id,`/* The badge. It drops its lesser facts as the toolbar narrows; its tooltip keeps them all. */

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
  flex: none;
  align-items: center;
  gap: 6px;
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

.cw-Badge-network,
.cw-Badge-memory,
.cw-Badge-state {
  padding-left: 6px;
  border-left: var(--jp-border-width) solid var(--jp-border-color2);
  line-height: 14px;
}
.cw-Badge-network[data-open='true'] {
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

@container (max-width: 420px) {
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
.jp-Cell[data-cellwall-stale]::after {
  content: attr(data-cellwall-stale);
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
`,""]),a.d(r,{},{A:i})},32(e,r,a){var o=a(25),t=a.n(o),n=a(26),i=(a.n(n))()(t());i.push([e.id,`.cw-SealedWidget {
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
`,""]),a.d(r,{},{A:i})},29(e,r,a){var o=a(25),t=a.n(o),n=a(26),i=(a.n(n))()(t());i.push([e.id,`.cw-Panel {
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
`,""]),a.d(r,{},{A:i})},30(e,r,a){var o=a(25),t=a.n(o),n=a(26),i=(a.n(n))()(t());i.push([e.id,`/* A request. Every rule starts outside the outputs, so that an output gains nothing by these class names. */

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
.cw-Share > input {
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
`,""]),a.d(r,{},{A:i})},31(e,r,a){var o=a(25),t=a.n(o),n=a(26),i=(a.n(n))()(t());i.push([e.id,`/* Undo: the toolbar's button, each cell's, and steps on the timeline. */

.cw-Undo {
  align-items: center;
}

.cw-Rewind {
  position: absolute;
  top: 7px;
  left: 14px;
  z-index: 1;
  opacity: 0.3;
}
.cw-button.cw-Rewind:disabled {
  opacity: 0.15;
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
`,""]),a.d(r,{},{A:i})},26(e){e.exports=function(e){var r=[];return r.toString=function(){return this.map(function(r){var a="",o=void 0!==r[5];return r[4]&&(a+="@supports (".concat(r[4],") {")),r[2]&&(a+="@media ".concat(r[2]," {")),o&&(a+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),a+=e(r),o&&(a+="}"),r[2]&&(a+="}"),r[4]&&(a+="}"),a}).join("")},r.i=function(e,a,o,t,n){"string"==typeof e&&(e=[[null,e,void 0]]);var i={};if(o)for(var l=0;l<this.length;l++){var p=this[l][0];null!=p&&(i[p]=!0)}for(var c=0;c<e.length;c++){var d=[].concat(e[c]);o&&i[d[0]]||(void 0!==n&&(void 0===d[5]||(d[1]="@layer".concat(d[5].length>0?" ".concat(d[5]):""," {").concat(d[1],"}")),d[5]=n),a&&(d[2]&&(d[1]="@media ".concat(d[2]," {").concat(d[1],"}")),d[2]=a),t&&(d[4]?(d[1]="@supports (".concat(d[4],") {").concat(d[1],"}"),d[4]=t):d[4]="".concat(t)),r.push(d))}},r}},25(e){e.exports=function(e){return e[1]}},18(e){var r=[];function a(e){for(var a=-1,o=0;o<r.length;o++)if(r[o].identifier===e){a=o;break}return a}function o(e,o){for(var t={},n=[],i=0;i<e.length;i++){var l=e[i],p=o.base?l[0]+o.base:l[0],c=t[p]||0,d="".concat(p," ").concat(c);t[p]=c+1;var s=a(d),w={css:l[1],media:l[2],sourceMap:l[3],supports:l[4],layer:l[5]};if(-1!==s)r[s].references++,r[s].updater(w);else{var u=function(e,r){var a=r.domAPI(r);return a.update(e),function(r){r?(r.css!==e.css||r.media!==e.media||r.sourceMap!==e.sourceMap||r.supports!==e.supports||r.layer!==e.layer)&&a.update(e=r):a.remove()}}(w,o);o.byIndex=i,r.splice(i,0,{identifier:d,updater:u,references:1})}n.push(d)}return n}e.exports=function(e,t){var n=o(e=e||[],t=t||{});return function(e){e=e||[];for(var i=0;i<n.length;i++){var l=a(n[i]);r[l].references--}for(var p=o(e,t),c=0;c<n.length;c++){var d=a(n[c]);0===r[d].references&&(r[d].updater(),r.splice(d,1))}n=p}}},20(e){var r={};e.exports=function(e,a){var o=function(e){if(void 0===r[e]){var a=document.querySelector(e);if(window.HTMLIFrameElement&&a instanceof window.HTMLIFrameElement)try{a=a.contentDocument.head}catch(e){a=null}r[e]=a}return r[e]}(e);if(!o)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");o.appendChild(a)}},22(e){e.exports=function(e){var r=document.createElement("style");return e.setAttributes(r,e.attributes),e.insert(r,e.options),r}},21(e,r,a){e.exports=function(e){var r=a.nc;r&&e.setAttribute("nonce",r)}},19(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=e.insertStyleElement(e);return{update:function(a){var o,t,n;o="",a.supports&&(o+="@supports (".concat(a.supports,") {")),a.media&&(o+="@media ".concat(a.media," {")),(t=void 0!==a.layer)&&(o+="@layer".concat(a.layer.length>0?" ".concat(a.layer):""," {")),o+=a.css,t&&(o+="}"),a.media&&(o+="}"),a.supports&&(o+="}"),(n=a.sourceMap)&&"u">typeof btoa&&(o+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(n))))," */")),e.styleTagTransform(o,r,e.options)},remove:function(){var e;null===(e=r).parentNode||e.parentNode.removeChild(e)}}}},23(e){e.exports=function(e,r){if(r.styleSheet)r.styleSheet.cssText=e;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(e))}}},17(e,r,a){var o=a(18),t=a.n(o),n=a(19),i=a.n(n),l=a(20),p=a.n(l),c=a(21),d=a.n(c),s=a(22),w=a.n(s),u=a(23),f=a.n(u),h=a(24),x={};x.styleTagTransform=f(),x.setAttributes=d(),x.insert=p().bind(null,"head"),x.domAPI=i(),x.insertStyleElement=w(),t()(h.A,x),h.A&&h.A.locals&&h.A.locals;var m=a(27),v={};v.styleTagTransform=f(),v.setAttributes=d(),v.insert=p().bind(null,"head"),v.domAPI=i(),v.insertStyleElement=w(),t()(m.A,v),m.A&&m.A.locals&&m.A.locals;var g=a(28),b={};b.styleTagTransform=f(),b.setAttributes=d(),b.insert=p().bind(null,"head"),b.domAPI=i(),b.insertStyleElement=w(),t()(g.A,b),g.A&&g.A.locals&&g.A.locals;var j=a(29),y={};y.styleTagTransform=f(),y.setAttributes=d(),y.insert=p().bind(null,"head"),y.domAPI=i(),y.insertStyleElement=w(),t()(j.A,y),j.A&&j.A.locals&&j.A.locals;var A=a(30),k={};k.styleTagTransform=f(),k.setAttributes=d(),k.insert=p().bind(null,"head"),k.domAPI=i(),k.insertStyleElement=w(),t()(A.A,k),A.A&&A.A.locals&&A.A.locals;var z=a(31),C={};C.styleTagTransform=f(),C.setAttributes=d(),C.insert=p().bind(null,"head"),C.domAPI=i(),C.insertStyleElement=w(),t()(z.A,C),z.A&&z.A.locals&&z.A.locals;var T=a(32),R={};R.styleTagTransform=f(),R.setAttributes=d(),R.insert=p().bind(null,"head"),R.domAPI=i(),R.insertStyleElement=w(),t()(T.A,R),T.A&&T.A.locals&&T.A.locals}}]);