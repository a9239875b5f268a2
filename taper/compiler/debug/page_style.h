#pragma once

namespace taper::detail {

/// The style sheet of `explain`. It is a format string, hence the doubled braces.
// NOLINTNEXTLINE(modernize-avoid-c-arrays)
inline constexpr char page_style[] = R"(
:root {{
  color-scheme: light dark;
  --page: #fff; --panel: #f6f7f9; --rule: #dde1e6; --ink: #1c2128; --dim: #636c78; --line: #a9b1bc;
  --accent: #0b62d6; --mark: #fff3c4; --bar: #7b8794;
  --kernel: #cfe2ff; --kernel-edge: #4d8be6; --call: #ffe0b8; --call-edge: #d9861c;
}}
@media (prefers-color-scheme: dark) {{
  :root {{
    --page: #14171c; --panel: #1c2027; --rule: #313741; --ink: #e2e6eb; --dim: #98a1ad;
    --line: #59626e; --accent: #6cb0ff; --mark: #453c18; --kernel: #1f3c66; --call: #593a12;
  }}
}}
html {{ scroll-padding-top: 56px; }}
body {{ margin: 0; background: var(--page); color: var(--ink); font: 14px/1.5 system-ui, sans-serif; }}
main, nav div {{ max-width: 1200px; margin: auto; padding: 0 24px; }}
main {{ padding-bottom: 48px; }}
nav {{ position: sticky; top: 0; z-index: 1; background: var(--page); border-bottom: 1px solid var(--rule); }}
nav a {{ display: inline-block; padding: 10px 20px 10px 0; }}
a {{ color: var(--accent); text-decoration: none; }}
h1 {{ font-size: 24px; margin: 24px 0 16px; overflow-wrap: anywhere; }}
h2 {{ font-size: 18px; margin: 36px 0 4px; }}
h3 {{ font-size: 14px; margin: 16px 0 6px; }}
p {{ margin: 4px 0 10px; color: var(--dim); }}
small {{ font-size: 13px; font-weight: normal; color: var(--dim); margin-left: 10px; }}
pre, .code, svg text {{ font-family: ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace; }}
pre, .code {{ font-size: 12px; }}
pre {{ margin: 0; padding: 10px 12px; }}
.cards {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); gap: 12px; }}
.cards div {{ background: var(--panel); border-radius: 8px; padding: 12px 16px; color: var(--dim); }}
.cards b {{ display: block; font-size: 22px; color: var(--ink); }}
.columns {{ display: flex; flex-wrap: wrap; gap: 0 32px; }}
.columns > div {{ flex: 1 1 330px; min-width: 0; }}
.columns > div + div {{ flex: 2.5 1 600px; }}
.panel {{ border: 1px solid var(--rule); border-radius: 8px; max-height: 620px; overflow: auto; }}
details {{ margin: 6px 0; }}
summary {{ cursor: pointer; font-weight: 600; padding: 4px 0; }}
table {{ border-collapse: collapse; width: 100%; }}
th, td {{ text-align: left; padding: 4px 10px; white-space: nowrap; }}
th {{ position: sticky; top: 0; background: var(--panel); color: var(--dim); font-weight: 600; }}
td {{ border-top: 1px solid var(--rule); }}
.number {{ text-align: right; font-variant-numeric: tabular-nums; }}
.meter {{ width: 70px; min-width: 70px; }}
.meter div {{ height: 10px; background: var(--bar); }}
.key {{ padding: 1px 8px; border-radius: 5px; border: 1px solid; color: var(--ink); }}
.key.kernel {{ background: var(--kernel); border-color: var(--kernel-edge); }}
.key.call {{ background: var(--call); border-color: var(--call-edge); }}
.warning {{ background: var(--mark); color: var(--ink); padding: 8px 12px; border-radius: 8px; margin-top: 12px; }}
svg {{ display: block; width: 100%; min-width: 900px; }}
svg text {{ font-size: 11px; fill: var(--ink); }}
svg .dim {{ fill: var(--dim); }}
svg .end {{ text-anchor: end; }}
svg path {{ fill: none; stroke: var(--line); pointer-events: none; }}
svg .kernel {{ fill: var(--kernel); stroke: var(--kernel-edge); }}
svg .call {{ fill: var(--call); stroke: var(--call-edge); }}
svg .chip {{ fill: var(--page); fill-opacity: .75; }}
svg .bar {{ fill: var(--bar); }}
svg .row {{ fill: transparent; }}
.steps g:hover .row, .steps g:target .row {{ fill: var(--mark); fill-opacity: .6; }}
.steps g:hover path, .steps g:target path {{ stroke: var(--accent); stroke-width: 2.5; }}
.arena rect {{ stroke-width: .5; }}
.arena a:hover rect {{ fill: var(--accent); }}
)";

}  // namespace taper::detail
