//! The Helm chart.

use std::fs;
use std::process::Command;

use config::{Config, File, FileFormat};
use rig::{Tool, require};
use serde_json::Value;

use super::list;

const CHART: &str = "deploy/helm/cachetail";
const EXAMPLE: &str = "--values=deploy/helm/example-values.yaml";

/// The objects of a release with the example's values and `more`.
struct Release(Vec<Value>);

impl Release {
    fn with(more: &str) -> Self {
        let arguments = ["template", "shop", CHART, EXAMPLE, "--values=-"];
        let parse = |text| {
            let file = Config::builder().add_source(File::from_str(text, FileFormat::Yaml));
            file.build().unwrap().try_deserialize().unwrap()
        };
        let objects = Tool::Helm.passes(&arguments, more);
        Self(objects.split("\n---\n").map(parse).collect())
    }

    fn object(&self, kind: &str) -> &Value {
        let found = self.0.iter().find(|object| object["kind"] == kind);
        found.unwrap_or_else(|| panic!("the release has no {kind}"))
    }

    fn pod(&self) -> &Value {
        &self.object("StatefulSet")["spec"]["template"]
    }
}

#[test]
fn the_chart_passes_lint_and_refuses_to_install_without_rules() {
    require!(Tool::Helm);
    Tool::Helm.passes(&["lint", "--strict", CHART, EXAMPLE], "");
    let bare = Tool::Helm.run(&["template", CHART], "");
    assert!(bare.code != 0 && bare.stderr.contains("config.rules is empty"));
}

#[test]
fn the_rendered_config_passes_the_offline_check() {
    require!(Tool::Helm);
    // Helm reads a number as a float, which a template can print as 2e+06.
    let release = Release::with("config: { sweep: { keys_per_second: 2000000 } }");
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("cachetail.yaml");
    let text = &release.object("ConfigMap")["data"]["cachetail.yaml"];
    fs::write(&path, text.as_str().unwrap()).unwrap();

    let variables = list(&release.pod()["spec"]["containers"][0]["env"]).iter();
    let output = Command::new(env!("CARGO_BIN_EXE_cachetail"))
        .args(["check", "--offline", "--config"])
        .arg(path)
        .env_clear()
        .envs(variables.map(|v| (v["name"].as_str().unwrap(), v["value"].as_str().unwrap())))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_new_setting_restarts_the_pods_and_a_new_rule_does_not() {
    require!(Tool::Helm);
    let before = Release::with("{}");
    let rule = Release::with("config: { rules: [{ table: shop.u, keys: ['u:{id}'] }] }");
    let setting = Release::with("config: { redis: { url: 'redis://other' } }");
    assert_ne!(before.object("ConfigMap"), rule.object("ConfigMap"));
    assert_eq!(before.pod(), rule.pod());
    assert_ne!(before.pod(), setting.pod());
}

#[test]
fn the_pods_mount_your_secret_or_the_charts_own() {
    require!(Tool::Helm);
    let mounted = |release: &Release| release.pod()["spec"]["volumes"][1]["secret"].clone();
    assert_eq!(
        mounted(&Release::with("{}"))["secretName"],
        "shop-passwords"
    );

    let own = Release::with("{ existingSecret: '', secrets: { mysql: secret } }");
    let secret = own.object("Secret");
    assert_eq!(secret["data"]["mysql"], "c2VjcmV0");
    assert_eq!(mounted(&own)["secretName"], secret["metadata"]["name"]);

    assert!(mounted(&Release::with("existingSecret: ''")).is_null());
}
