//! One spelling for a pod template. The API server stores a custom resource as it was written, and a controller in Go
//! writes it back as its types print it: `resources: {}` appears, `readOnly: false` goes, and `0.5` becomes `"500m"`.

use serde_json::Value;

/// The fields that hold a quantity, or a map of them.
const QUANTITIES: [&str; 5] = ["limits", "requests", "overhead", "sizeLimit", "divisor"];

/// Leaves out every field that is empty, false or zero, and gives each quantity as a number.
pub(super) fn of(value: &Value) -> Value {
    spell(value, false)
}

fn spell(value: &Value, is_quantity: bool) -> Value {
    match value {
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| {
                (key.clone(), spell(value, is_quantity || QUANTITIES.contains(&key.as_str())))
            };
            Value::Object(fields.iter().map(field).filter(|(_, value)| !is_zero(value)).collect())
        }
        Value::Array(items) => items.iter().map(of).collect(),
        Value::String(text) if is_quantity => thousandths(text).map_or_else(|| value.clone(), Value::from),
        Value::Number(number) if is_quantity => thousandths(&number.to_string()).into(),
        other => other.clone(),
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(on) => !on,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

/// `1.5Gi`, `500m` or `1e3`, in thousandths of its unit.
fn thousandths(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let suffix = &quantity[number.len()..];
    let power = |among: [&str; 6]| (1..).zip(among).find_map(|(power, it)| (it == suffix).then_some(power));
    let factor = match suffix {
        "" => 1.0,
        "m" => 1e-3,
        "u" => 1e-6,
        "n" => 1e-9,
        _ => match power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            Some(power) => 1024_f64.powi(power),
            None => 1000_f64.powi(power(["k", "M", "G", "T", "P", "E"])?),
        },
    };
    Some((number.parse::<f64>().ok()? * factor * 1000.0).round())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::of;

    #[test]
    fn two_spellings_of_a_quantity_are_the_same_and_two_quantities_are_not() {
        let limit = |quantity| of(&json!({"resources": {"limits": {"cpu": quantity}}}));
        for (written, printed) in [
            (json!(0.5), "500m"),
            (json!(2), "2"),
            (json!("1000m"), "1"),
            (json!("1.5Gi"), "1536Mi"),
            (json!("0.1Gi"), "107374182400m"),
            (json!("1000M"), "1G"),
            (json!("1e3"), "1k"),
        ] {
            assert_eq!(limit(written), limit(printed.into()));
        }
        assert_ne!(limit("1G".into()), limit("1Gi".into()));
        assert_ne!(limit("some".into()), limit("more".into()));
    }
}
