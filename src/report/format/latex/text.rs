//! Any text, spelled so that pdfLaTeX compiles it with no package.

use crate::record::text::printable;

/// For a character that pdfLaTeX has no font for: it prints the code point, while XeLaTeX and LuaLaTeX
/// print the character. A paper can define the command itself.
pub const DEFINE_CHARACTER: &str = r"\providecommand{\llemchar}[2]{\ifdefined\Umathchar#2\else{[U+#1]}\fi}";

/// Latin letters that LaTeX's default font encoding lacks.
const NOT_IN_DEFAULT_FONT: &str = "ÐðÞþĄąĘęĮįŲųĐđĦħĸĿŀŉŊŋŦŧſ";

/// Each entry is a character, followed by how math mode spells it.
const MATH: &str = r"α\alpha β\beta γ\gamma δ\delta ε\varepsilon ϵ\epsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa
    λ\lambda μ\mu µ\mu ν\nu ξ\xi οo π\pi ρ\rho ς\varsigma σ\sigma τ\tau υ\upsilon φ\varphi ϕ\phi χ\chi ψ\psi ω\omega
    Γ\Gamma Δ\Delta ∆\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Υ\Upsilon Φ\Phi Ψ\Psi Ω\Omega
    Α\mathrm{A} Β\mathrm{B} Ε\mathrm{E} Ζ\mathrm{Z} Η\mathrm{H} Ι\mathrm{I} Κ\mathrm{K} Μ\mathrm{M} Ν\mathrm{N}
    Ο\mathrm{O} Ρ\mathrm{P} Τ\mathrm{T} Χ\mathrm{X}
    ≤\leq ≥\geq ≠\neq ≈\approx ≡\equiv ∼\sim ∝\propto ≪\ll ≫\gg ±\pm ∓\mp ×\times ÷\div −- ·\cdot ⋅\cdot •\bullet
    ∞\infty √\surd ∑\Sigma ∂\partial ∇\nabla ∈\in ∅\emptyset ∩\cap ∪\cup ⊂\subset ¬\neg ∧\wedge ∨\vee ℓ\ell
    →\to ←\leftarrow ↔\leftrightarrow ↑\uparrow ↓\downarrow ⇒\Rightarrow ⟨\langle ⟩\rangle «\ll »\gg ′' †\dagger
    °^\circ ⁰^0 ¹^1 ²^2 ³^3 ⁴^4 ⁵^5 ⁶^6 ⁷^7 ⁸^8 ⁹^9 ⁻^- ⁺^+ ₀_0 ₁_1 ₂_2 ₃_3 ₄_4 ₅_5 ₆_6 ₇_7 ₈_8 ₉_9
    ½\frac12 ¼\frac14 ¾\frac34";

pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => escaped.extend(['\\', c]),
            // After the `\\` that ends a row, `[` and `*` would be its arguments.
            '[' | ']' | '*' => escaped.extend(['{', c, '}']),
            // `--` and `` !` `` are ligatures.
            '-' | '`' if escaped.ends_with(['-', '`', '!', '?']) => escaped.extend(['{', '}', c]),
            _ => match in_text(c) {
                Some(command) => escaped.push_str(command),
                None if is_typeset_as_it_is(c) => escaped.push(c),
                None => escaped.push_str(&beyond_text(c)),
            },
        }
    }
    escaped
}

fn is_typeset_as_it_is(c: char) -> bool {
    let is_latin = ('À'..='ž').contains(&c) && c.is_alphabetic() && !NOT_IN_DEFAULT_FONT.contains(c);
    c.is_ascii() || is_latin || "¡¿£€¥§¶©®™".contains(c)
}

fn in_text(c: char) -> Option<&'static str> {
    Some(match c {
        '\\' => r"\textbackslash{}",
        '^' => r"\textasciicircum{}",
        '~' => r"\textasciitilde{}",
        '<' => r"\textless{}",
        '>' => r"\textgreater{}",
        '|' => r"\textbar{}",
        '"' => r"\texttt{\symbol{34}}",
        '–' => "--",
        '—' => "---",
        '‘' => "{`}",
        '’' => "{'}",
        '“' => "``",
        '”' => "''",
        '…' => r"\dots{}",
        _ if c.is_whitespace() => " ",
        _ => return None,
    })
}

fn beyond_text(c: char) -> String {
    match MATH.split_whitespace().find_map(|entry| entry.strip_prefix(c)) {
        Some(command) => format!("${command}$"),
        None => format!(r"\llemchar{{{:04X}}}{{{c}}}", u32::from(c)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_special_character_is_spelled_out() {
        assert_eq!(escape(r"[a_b] 5% & \x{y} --z"), r"{[}a\_b{]} 5\% \& \textbackslash{}x\{y\} -{}-z");
        assert_eq!(escape("1.2 ± 0.1× (1–2)"), r"1.2 $\pm$ 0.1$\times$ (1--2)");
        assert_eq!(escape("α ≤ 5 μs, CO₂"), r"$\alpha$ $\leq$ 5 $\mu$s, CO$_2$");
        assert_eq!(escape("naïve 模"), r"naïve \llemchar{6A21}{模}");
    }
}
