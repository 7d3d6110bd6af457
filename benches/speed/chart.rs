//! A bar chart in SVG.

use crate::report::count;

const WIDTH: usize = 720;
const LINE: usize = 28;
const LABELS: usize = 120;
const LONGEST_BAR: f64 = 500.0;

pub struct Panel {
    pub title: &'static str,
    /// Names and rates, cachetail's first.
    pub bars: Vec<(&'static str, f64)>,
}

pub fn draw(panels: &[Panel]) -> String {
    let (mut shapes, mut y) = (Vec::new(), 0);
    for Panel { title, bars } in panels {
        y += LINE;
        shapes.push(format!(
            r#"<text x="16" y="{y}" font-weight="bold">{title}: rows a second</text>"#
        ));
        let most = bars.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
        for (index, &(name, rate)) in bars.iter().enumerate() {
            y += LINE;
            let colour = if index == 0 { "#0969da" } else { "#afb8c1" };
            let length = (rate / most * LONGEST_BAR).round() as usize;
            let (top, end, rate) = (y - 15, LABELS + length + 8, count(rate));
            shapes.extend([
                format!(r#"<text x="16" y="{y}">{name}</text>"#),
                format!(r#"<path d="M{LABELS} {top}h{length}v20H{LABELS}z" fill="{colour}"/>"#),
                format!(r#"<text x="{end}" y="{y}">{rate}</text>"#),
            ]);
        }
        y += LINE / 2;
    }
    let (height, shapes) = (y + LINE / 2, shapes.join("\n"));
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"
  font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="white"/>
{shapes}
</svg>
"#
    )
}
