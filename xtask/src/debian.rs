//! Unpacks Debian's packages without installing them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// The package that holds Debian's current build of a kernel series, such as `6.12`.
pub fn kernel_package(series: &str) -> Result<String> {
    let shell = Shell::new()?;
    // Debian 12's own series has no number in the name of its meta-package.
    let meta = match series {
        "6.1" => "linux-image-cloud-amd64".to_owned(),
        _ => format!("linux-image-{series}-cloud-amd64"),
    };
    let advice = || format!("apt does not know {meta}: this needs Debian 12 and `apt-get update`");
    let relations = cmd!(shell, "apt-cache depends {meta}").env("LC_ALL", "C");
    let relations = relations.read().with_context(advice)?;
    let package = relations
        .lines()
        .find_map(|line| line.trim().strip_prefix("Depends: "));
    Ok(package.with_context(advice)?.to_owned())
}

/// Downloads packages and unpacks them into `root`. Returns a line with each one's version.
pub fn unpack(packages: &[&str], root: &Path) -> Result<String> {
    let shell = Shell::new()?;
    let downloads = root.with_added_extension("debs");
    shell.remove_path(&downloads)?;
    shell.change_dir(shell.create_dir(&downloads)?);
    cmd!(shell, "apt-get -qq download {packages...}").run()?;
    let mut versions = String::new();
    for archive in shell.read_dir(".")? {
        cmd!(shell, "dpkg-deb -x {archive} {root}").quiet().run()?;
        versions += &cmd!(shell, "dpkg-deb -W {archive}").read()?;
        versions.push('\n');
    }
    shell.remove_path(downloads)?;
    Ok(versions)
}

/// The kernel image below a directory into which its package was unpacked.
pub fn kernel_image(root: &Path) -> Result<PathBuf> {
    let mut files = Shell::new()?.read_dir(root.join("boot"))?.into_iter();
    let is_image = |name: &str| name.starts_with("vmlinuz-");
    files
        .find(|path| {
            path.file_name()
                .is_some_and(|name| is_image(&name.to_string_lossy()))
        })
        .context("the kernel's package has no vmlinuz")
}
