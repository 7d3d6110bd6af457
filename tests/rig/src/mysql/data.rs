//! Data folders. Initialising one takes seconds, so each build of a server does it once, into
//! the cache folder, and every test gets a copy.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::run;
use crate::server::{cache_dir, version};
use crate::{Server, temp_dir};

const SETUP: &str = include_str!("setup.sql");

/// The flags for a small and fast data folder at `data`. It survives a kill, not a power cut.
pub fn flags(server: Server, data: &Path) -> [String; 6] {
    let redo_log = match server {
        Server::MySql57 => "--innodb-log-file-size=16M",
        Server::MariaDb => "--innodb-log-file-size=32M",
        _ => "--innodb-redo-log-capacity=32M",
    };
    [
        &format!("--datadir={}", data.display()),
        redo_log,
        "--innodb-buffer-pool-size=64M",
        "--innodb-doublewrite=0",
        "--innodb-flush-log-at-trx-commit=2",
        "--innodb-flush-method=nosync",
    ]
    .map(String::from)
}

/// Makes a data folder at `data` for a server that will be given `extra_flags`.
pub fn create(server: Server, extra_flags: &[&str], data: &Path) {
    // MySQL refuses to change this setting once a folder is initialised.
    let name_case = extra_flags.iter().copied().find(|flag| {
        let flag = flag.replace('_', "-");
        flag.starts_with("--lower-case-table-names")
    });
    let template = template(server, name_case);
    run(Command::new("cp").arg("-R").arg(template).arg(data));
}

fn template(server: Server, flag: Option<&str>) -> PathBuf {
    let mut build = DefaultHasher::new();
    let settings = (flags(server, Path::new("")), flag, SETUP);
    (version(server.binary()), settings).hash(&mut build);
    let templates = cache_dir().join("templates");
    let template = templates.join(format!("{}-{:x}", server.name(), build.finish()));

    fs::create_dir_all(&templates).expect("make the cache folder");
    let lock = File::create(template.with_added_extension("lock")).expect("make a lock file");
    lock.lock().expect("lock the template");
    if !template.exists() {
        let draft = tempfile::tempdir_in(&templates).expect("make a folder in the cache");
        let data = draft.path().join("data");
        initialise(server, flag, &data);
        fs::rename(data, &template).expect("move the template into place");
    }
    template
}

fn initialise(server: Server, flag: Option<&str>, data: &Path) {
    let scratch = temp_dir("setup");
    let setup = scratch.path().join("setup.sql");
    fs::write(&setup, SETUP).expect("write setup.sql");

    let mut command;
    if server == Server::MariaDb {
        command = Command::new(server.binary().with_file_name("../bin/mariadb-install-db"));
        command
            .args(["--no-defaults", "--skip-test-db"])
            .arg("--auth-root-authentication-method=normal")
            .arg(format!("--extra-file={}", setup.display()))
            .args(flags(server, data));
    } else {
        command = super::mysqld(server, data);
        command
            .args(["--initialize-insecure", "--skip-log-bin"])
            .arg(format!("--init-file={}", setup.display()));
    }
    // Servers that share a temporary folder delete each other's temporary tables.
    run(command.args(flag).env("TMPDIR", scratch.path()));

    // Without this file, each copy makes up its own server UUID.
    let _ = fs::remove_file(data.join("auto.cnf"));
}
