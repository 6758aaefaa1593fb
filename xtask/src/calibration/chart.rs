//! Small charts in a grid, as SVG.

const COLUMNS: usize = 3;
const CELL: (f64, f64) = (330.0, 220.0);
/// The plotting area's corner within its cell, and its size.
const CORNER: (f64, f64) = (48.0, 30.0);
const AREA: (f64, f64) = (265.0, 160.0);
const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"];

pub struct Panel {
    pub title: String,
    pub curves: Vec<Curve>,
}

/// A measurement as a line, and the model as dots.
pub struct Curve {
    pub name: String,
    pub line: Vec<(f64, f64)>,
    pub dots: Vec<(f64, f64)>,
}

pub fn draw(panels: &[Panel]) -> String {
    let (width, height) = (CELL.0 * COLUMNS as f64, CELL.1 * panels.len().div_ceil(COLUMNS) as f64);
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
    ];
    for (index, panel) in panels.iter().enumerate() {
        let (x, y) = (CELL.0 * (index % COLUMNS) as f64 + CORNER.0, CELL.1 * (index / COLUMNS) as f64 + CORNER.1);
        lines.push(format!(r#"<g transform="translate({x} {y})">"#));
        panel.draw(&mut lines);
        lines.push("</g>".into());
    }
    lines.join("\n") + "\n</svg>\n"
}

impl Panel {
    /// The x axis is logarithmic, and spans the dots.
    fn draw(&self, lines: &mut Vec<String>) {
        let dots = || self.curves.iter().flat_map(|curve| &curve.dots);
        let (least, most) = dots().fold((f64::MAX, 0.0), |(least, most), &(x, _)| (x.min(least), x.max(most)));
        let highest = dots().map(|&(_, y)| y * 1.1).fold(1.0, f64::max);
        let magnitude = 10f64.powf((highest / 5.0).log10().floor());
        let step =
            [1.0, 2.0, 5.0, 10.0].map(|factor| factor * magnitude).into_iter().find(|step| highest / step <= 6.0);
        let step = step.unwrap_or(highest);
        let steps = (highest / step).ceil();
        let across = |x: f64| (AREA.0 * (x / least).ln() / (most / least).ln()).round();
        let down = |y: f64| (AREA.1 * (1.0 - y / step / steps)).round();

        lines.push(format!(r#"<text y="-12" font-weight="bold">{}</text>"#, self.title));
        for y in (0..=steps as u32).map(|tick| f64::from(tick) * step) {
            lines.push(format!(r##"<path d="M0 {}h{}" stroke="#ddd"/>"##, down(y), AREA.0));
            lines.push(format!(r#"<text x="-6" y="{}" text-anchor="end">{y}</text>"#, down(y) + 4.0));
        }
        let factor = if most / least > 100.0 { 8.0 } else { 2.0 };
        for x in std::iter::successors(Some(least), |x| Some(x * factor)).take_while(|&x| x <= most) {
            lines.push(format!(r#"<text x="{}" y="{}" text-anchor="middle">{x}</text>"#, across(x), AREA.1 + 15.0));
        }
        for (index, (curve, colour)) in self.curves.iter().zip(COLOURS).enumerate() {
            let shown = curve.line.iter().filter(|(x, _)| (least..=most).contains(x));
            let points: Vec<_> = shown.map(|&(x, y)| format!("{},{}", across(x), down(y))).collect();
            lines.push(format!(r#"<g fill="{colour}">"#));
            lines.push(format!(r#"<polyline points="{}" fill="none" stroke="{colour}"/>"#, points.join(" ")));
            lines.extend(
                curve.dots.iter().map(|&(x, y)| format!(r#"<circle cx="{}" cy="{}" r="3"/>"#, across(x), down(y))),
            );
            let row = AREA.1 - 6.0 - 13.0 * index as f64;
            lines.push(format!(r#"<text x="{}" y="{row}" text-anchor="end">{}</text></g>"#, AREA.0, curve.name));
        }
    }
}
