//! Fills in a script's template.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;
use xprof_core::Failure;

/// Joins the parts that are wanted, and leaves one empty line between paragraphs.
pub fn render(parts: &[(bool, &str)], settings: &Value) -> Result<String, Failure> {
    let source: String = parts.iter().filter(|part| part.0).map(|part| part.1).collect();
    let failed =
        |error| Failure::new(format!("the script could not be written: {error}"), "report this");
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_syntax(SyntaxConfig::builder().trim_blocks(true).build().map_err(failed)?);
    let text = engine.render_str(&source, Serde(settings)).map_err(failed)?;
    let paragraphs = text.split("\n\n").map(|part| part.trim_matches('\n'));
    Ok(paragraphs.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n")
}
