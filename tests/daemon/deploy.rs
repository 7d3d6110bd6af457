//! The files in `deploy/`, each put to the tool that reads it.

mod helm;
mod monitoring;

use std::fs;

use rig::{Tool, require};
use serde_json::Value;

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn compose_publishes_only_on_loopback_and_mounts_files_that_exist() {
    require!(Tool::DockerCompose);
    let arguments = ["--file=docker-compose.yml", "config", "--format=json"];
    let file: Value = serde_json::from_str(&Tool::DockerCompose.passes(&arguments, "")).unwrap();
    let services = file["services"].as_object().unwrap();
    assert_eq!(services.len(), 6);
    for (name, service) in services {
        let hosts = Vec::from_iter(list(&service["ports"]).iter().map(|port| &port["host_ip"]));
        assert_eq!(hosts, ["127.0.0.1"], "{name}");
        for mount in list(&service["volumes"]) {
            let source = mount["source"].as_str().unwrap();
            let exists = mount["type"] == "volume" || fs::exists(source).unwrap();
            assert!(exists, "{name} mounts {source}");
        }
    }
}

#[test]
fn systemd_finds_no_fault_in_the_unit() {
    require!(Tool::SystemdAnalyze);
    // The command has to exist.
    let unit = read("deploy/systemd/cachetail.service")
        .replace("/usr/local/bin/cachetail", env!("CARGO_BIN_EXE_cachetail"));
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("cachetail.service");
    fs::write(&path, unit).unwrap();

    let output = Tool::SystemdAnalyze.run(&["verify", path.to_str().unwrap()], "");
    // A misspelt setting is only a warning. The machine's own units may have theirs.
    let faulted = output.code != 0 || output.stderr.contains("cachetail.service");
    assert!(!faulted, "{}", output.stderr);
}
