//! A figure as an SVG or PDF file.

use anyhow::{Context, anyhow};
use svg2pdf::usvg::{self, fontdb};
use svg2pdf::{ConversionError, ConversionOptions, PageOptions};

use super::sheet::Figure;
use super::text;

/// Text in a file is 8 points high, the least that most venues accept.
const POINTS_PER_UNIT: f64 = 8.0 / text::SIZE;
const POINTS_PER_MM: f64 = 72.0 / 25.4;

/// A figure's width in its own units, from a length such as `85mm`.
pub fn parse_width(length: &str) -> Result<f64, String> {
    let units = [("mm", POINTS_PER_MM), ("cm", 10.0 * POINTS_PER_MM), ("in", 72.0), ("pt", 1.0)];
    let points = |(unit, points): (&str, f64)| {
        Some(length.to_lowercase().strip_suffix(unit)?.trim().parse::<f64>().ok()? * points)
    };
    match units.into_iter().find_map(points) {
        Some(points) if (49.9..=500.1).contains(&(points / POINTS_PER_MM)) => {
            Ok((points / POINTS_PER_UNIT).round())
        }
        _ => Err("give a length from 50mm to 500mm, in mm, cm, in or pt".to_owned()),
    }
}

pub struct Pdf {
    pub bytes: Vec<u8>,
    /// No font on this machine has some character, so it shows as a box.
    pub lacks_glyphs: bool,
}

impl Figure {
    pub fn svg(&self) -> String {
        let element = self.element(|length| format!("{:.2}pt", length * POINTS_PER_UNIT));
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", element.0)
    }

    /// Set in a font that llem carries, so that it looks the same from any machine. The machine's own
    /// fonts serve only for characters that this one lacks.
    pub fn pdf(&self) -> anyhow::Result<Pdf> {
        let (svg, mut options) = (self.svg(), usvg::Options::default());
        let source = fontdb::Source::Binary(std::sync::Arc::new(dejavu::sans_condensed::regular()));
        let font = options.fontdb_mut().load_font_source(source).first().copied();
        options.font_resolver.select_font = Box::new(move |_, _| font);
        // Only in PDF/A mode does the converter tell of a missing glyph.
        let convert = |options: &usvg::Options, pdfa: bool| -> anyhow::Result<Option<Vec<u8>>> {
            let tree = usvg::Tree::from_str(&svg, options).context("cannot read the figure back")?;
            let page = PageOptions { dpi: options.dpi };
            match svg2pdf::to_pdf(&tree, ConversionOptions { pdfa, ..Default::default() }, page) {
                Err(ConversionError::MissingGlyphs) => Ok(None),
                result => {
                    result.map(Some).map_err(|error| anyhow!("cannot make a PDF: {error} Write .svg instead"))
                }
            }
        };
        if let Some(bytes) = convert(&options, true)? {
            return Ok(Pdf { bytes, lacks_glyphs: false });
        }
        options.fontdb_mut().load_system_fonts();
        if let Some(bytes) = convert(&options, true)? {
            return Ok(Pdf { bytes, lacks_glyphs: false });
        }
        let bytes =
            convert(&options, false)?.context("no font has this figure's text; write .svg instead")?;
        Ok(Pdf { bytes, lacks_glyphs: true })
    }
}
