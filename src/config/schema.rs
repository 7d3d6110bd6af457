//! The JSON Schema of the config file, generated from the types that read it.

use schemars::generate::SchemaSettings;

use super::Written;

pub fn schema() -> String {
    // Draft 7 is the newest that the common TOML and YAML editors all know.
    let mut schema = SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Written>();
    // The environment can give what the file leaves out.
    for section in ["/definitions/MySql", "/definitions/RabbitMq"] {
        if let Some(section) = schema
            .pointer_mut(section)
            .and_then(|it| it.as_object_mut())
        {
            section.remove("required");
        }
    }
    schema.remove("required");
    format!("{:#}\n", schema.as_value())
}
