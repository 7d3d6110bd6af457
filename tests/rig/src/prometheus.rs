//! A private Prometheus.

use std::fs;

use tempfile::TempDir;

use crate::port::Port;
use crate::process::Process;
use crate::{Tool, http, temp_dir};

pub struct Prometheus {
    process: Process,
    port: Port,
    _dir: TempDir,
}

impl Prometheus {
    /// Starts it with `config` as its `prometheus.yml`, and waits until it is ready.
    #[track_caller]
    pub fn start(config: &str) -> Self {
        let (dir, port) = (temp_dir("prometheus"), Port::reserve());
        fs::write(dir.path().join("prometheus.yml"), config).expect("write the config");
        let mut command = Tool::Prometheus.command();
        command.current_dir(&dir).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address=127.0.0.1:{port}"),
        ]);
        let prometheus = Self {
            process: Process::spawn(&mut command, &dir.path().join("log")),
            port,
            _dir: dir,
        };
        let is_ready = || matches!(prometheus.get("/-/ready", &[]), Some((200, _)));
        prometheus.process.wait_ready(is_ready);
        prometheus
    }

    /// The status and body of an HTTP request, if it answers.
    pub fn get(&self, path: &str, query: &[(&str, &str)]) -> Option<(u16, String)> {
        http::get(&format!("http://127.0.0.1:{}{path}", self.port), query)
    }
}
