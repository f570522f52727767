//! Where the object goes, and what is left when it cannot.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, chown, symlink};

use bpfhone_testkit::report_missing;

use crate::objects::{optimized, wasteful};
use crate::sandbox::{NOBODY, OLD, Run, Sandbox, assert_mentions};

#[test]
fn the_output_may_be_the_input() {
    let sandbox = Sandbox::new();
    sandbox.run("optimize in.o -o in.o --diff").succeeds();
    assert_eq!(sandbox.read("in.o"), optimized());
    assert_eq!(sandbox.files(), ["in.o", "old.o"]);
}

#[test]
fn a_reader_of_the_old_output_never_sees_the_new_one() {
    let sandbox = Sandbox::new();
    let mut reader = File::open(sandbox.path("old.o")).unwrap();
    sandbox.run("optimize in.o -o old.o").succeeds();
    let mut seen = Vec::new();
    reader.read_to_end(&mut seen).unwrap();
    assert_eq!(seen, OLD);
    assert_eq!(sandbox.read("old.o"), optimized());
}

#[test]
fn an_old_file_keeps_its_mode_and_a_new_one_follows_the_umask() {
    let sandbox = Sandbox::new();
    for mode in [0o600, 0o755, 0o444] {
        sandbox.set_mode("old.o", mode);
        sandbox.run("optimize in.o -o old.o").succeeds();
        assert_eq!(sandbox.mode("old.o"), mode);
    }
    sandbox
        .shell(r#"umask 027; "$BPFHONE" optimize in.o -o new.o"#)
        .succeeds();
    assert_eq!(sandbox.mode("new.o"), 0o640);
}

#[test]
fn root_does_not_take_a_file_from_its_owner() {
    let sandbox = Sandbox::new();
    if !sandbox.is_root() {
        return report_missing("root, to give a file away");
    }
    chown(sandbox.path("old.o"), Some(NOBODY), Some(NOBODY)).unwrap();
    sandbox.run("optimize in.o -o old.o").succeeds();
    let file = fs::metadata(sandbox.path("old.o")).unwrap();
    assert_eq!((file.uid(), file.gid()), (NOBODY, NOBODY));
}

#[test]
fn symbolic_links_are_written_through() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("links")).unwrap();
    symlink("../old.o", sandbox.path("links/near")).unwrap();
    symlink("near", sandbox.path("links/far")).unwrap();
    symlink("../new.o", sandbox.path("links/dangling")).unwrap();
    for (link, file) in [("links/far", "old.o"), ("links/dangling", "new.o")] {
        sandbox.run(&format!("optimize in.o -o {link}")).succeeds();
        assert!(sandbox.path(link).is_symlink());
        assert_eq!(sandbox.read(file), optimized());
    }
}

#[test]
fn a_path_that_cannot_be_a_file_is_named_with_the_cause() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("directory")).unwrap();
    symlink("cycle", sandbox.path("cycle")).unwrap();
    let files = sandbox.files();
    for (path, cause) in [
        ("directory", "Is a directory"),
        ("missing/", "directory"),
        ("missing/new.o", "no file can be made in missing"),
        ("old.o/new.o", "Not a directory"),
        ("cycle", "symbolic links"),
    ] {
        let run = sandbox.run(&format!("optimize in.o -o {path} --json"));
        let json = run
            .refuses(&[&format!("{path}: cannot write"), cause])
            .json();
        assert_eq!(json["error"]["kind"], "io");
        assert_eq!(json["error"]["file"], path);
    }
    assert_eq!(sandbox.files(), files);
}

#[test]
fn a_file_in_a_read_only_directory_stays() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("locked")).unwrap();
    sandbox.write("locked/old.o", OLD);
    sandbox.set_mode("locked/old.o", 0o666);
    sandbox.set_mode("locked", 0o555);
    let run = sandbox.run_unprivileged("optimize in.o -o locked/old.o");
    sandbox.set_mode("locked", 0o755);
    run.refuses(&["no file can be made in locked", "Permission denied"]);
    assert_eq!(sandbox.read("locked/old.o"), OLD);
}

#[test]
fn a_write_that_fails_midway_leaves_the_old_file_and_no_other() {
    let sandbox = Sandbox::new();
    let script = r#"trap '' XFSZ; ulimit -f 1; "$BPFHONE" optimize in.o -o old.o"#;
    sandbox.shell(script).refuses(&["old.o: cannot write"]);
    assert_eq!(sandbox.read("old.o"), OLD);
    assert_eq!(sandbox.files(), ["in.o", "old.o"]);
}

#[test]
fn a_named_pipe_is_fed_and_stays_a_pipe() {
    let sandbox = Sandbox::new();
    let script =
        r#"mkfifo pipe; timeout 60 cat pipe >copy & "$BPFHONE" optimize in.o -o pipe; wait"#;
    sandbox.shell(script).prints(&["wrote pipe"]);
    assert_eq!(sandbox.read("copy"), optimized());
    assert!(
        fs::metadata(sandbox.path("pipe"))
            .unwrap()
            .file_type()
            .is_fifo()
    );
}

#[test]
fn an_open_descriptor_gets_the_object() {
    let sandbox = Sandbox::new();
    let script = r#"exec 3<>held; rm held; "$BPFHONE" optimize in.o -o /dev/fd/3 >&2 && cat <&3"#;
    assert_eq!(sandbox.shell(script).succeeds().output.stdout, optimized());
    assert_eq!(sandbox.files(), ["in.o", "old.o"]);
}

#[test]
fn dev_null_gives_the_report_alone() {
    let run = Sandbox::new().run_unprivileged("optimize in.o -o /dev/null --json");
    assert_eq!(run.succeeds().json()["output"], "/dev/null");
}

#[test]
fn an_object_on_standard_output_sends_the_report_to_standard_error() {
    let sandbox = Sandbox::new();
    for name in ["-", "/dev/stdout", "/proc/self/fd/1"] {
        let piped = sandbox.run(&format!("optimize in.o -o {name}")).succeeds();
        assert_eq!(piped.output.stdout, optimized());
        assert_mentions(&piped.stderr(), &["firewall", "wrote standard output"]);

        sandbox
            .shell(&format!(r#""$BPFHONE" optimize in.o -o {name} >old.o"#))
            .succeeds();
        assert_eq!(sandbox.read("old.o"), optimized());

        let json = sandbox.run(&format!("optimize in.o -o {name} --json"));
        assert_eq!(json.refuses(&["--json"]).json()["error"]["kind"], "usage");
    }
}

#[test]
fn the_input_may_be_a_pipe() {
    let sandbox = Sandbox::new();
    for name in ["-", "/dev/stdin"] {
        let script = format!(r#"cat in.o | "$BPFHONE" optimize {name} -o -"#);
        assert_eq!(sandbox.shell(&script).succeeds().output.stdout, optimized());
    }
}

#[test]
fn a_closed_pipe_is_an_error_only_if_it_loses_the_object() {
    let sandbox = Sandbox::new();
    let into_closed_pipe = |arguments| {
        // A child that another test is starting may hold a pipe's end, so close it for all.
        let (reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
        reader.shutdown(std::net::Shutdown::Read).unwrap();
        Run::of(
            sandbox
                .command(arguments)
                .stdout(std::os::fd::OwnedFd::from(writer)),
        )
    };
    for (arguments, status) in [
        ("optimize in.o -o new.o", 0),
        ("disasm in.o", 0),
        ("disasm in.o --json", 0),
        ("diff in.o new.o", 1),
    ] {
        assert_eq!(into_closed_pipe(arguments).exits(status).stderr(), "");
    }
    assert_eq!(sandbox.read("new.o"), optimized());
    into_closed_pipe("optimize in.o -o -").refuses(&["cannot write: Broken pipe"]);
}

#[test]
fn a_report_that_cannot_be_written_is_an_error() {
    let sandbox = Sandbox::new();
    for arguments in ["passes", "disasm in.o --json"] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        Run::of(sandbox.command(arguments).stdout(full)).refuses(&["standard output", "No space"]);
    }
}

#[test]
fn file_names_need_not_be_unicode() {
    let sandbox = Sandbox::new();
    let name = OsStr::from_bytes(b"caf\xe9 1.o");
    let path = sandbox.path("").join(name);
    fs::write(&path, wasteful()).unwrap();
    let run = Run::of(sandbox.command("optimize --json -o").args([name, name]));
    assert_eq!(run.succeeds().json()["output"], "caf\u{fffd} 1.o");
    assert_eq!(fs::read(path).unwrap(), optimized());
}
