//! The suites compiled from Linux's samples and selftests.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bpfhone_testkit::{Compilation, Suite};
use rayon::prelude::*;

const SAMPLES_DIRECTORY: &str = "linux/samples/bpf";
const SELFTESTS_DIRECTORY: &str = "linux/tools/testing/selftests/bpf/progs";

const SAMPLES: &str = "
    parse_ldabs parse_simple parse_varlen sockex2_kern sockex3_kern tc_l2_redirect_kern tcbpf1_kern
    xdp2skb_meta_kern xdp_adjust_tail_kern xdp_fwd_kern xdp_router_ipv4.bpf xdp_tx_iptunnel_kern";

/// Selftests that resemble production programs, or use a feature that objects seldom contain.
const SELFTESTS: &str = "
    arena_htab arena_list bpf_cubic bpf_dctcp bpf_flow bpf_iter_tcp4 bpf_loop exceptions
    for_each_hash_map_elem iters kfunc_call_test profiler1 profiler2 profiler3 pyperf100 pyperf180
    pyperf50 pyperf600_bpf_loop pyperf600_iter pyperf_global pyperf_subprogs strobemeta
    strobemeta_bpf_loop strobemeta_nounroll1 strobemeta_subprogs test_cls_redirect
    test_cls_redirect_dynptr test_cls_redirect_subprogs test_core_autosize test_core_extern
    test_core_reloc_bitfields_direct test_core_reloc_enum64val test_core_reloc_kernel
    test_core_reloc_type_based test_core_reloc_type_id test_l4lb test_l4lb_noinline
    test_l4lb_noinline_dynptr test_lwt_seg6local test_seg6_loop test_subprogs test_sysctl_loop1
    test_tc_edt test_tc_neigh test_tc_neigh_fib test_tc_tunnel test_tcp_custom_syncookie
    test_tcp_hdr_options test_tunnel_kern test_usdt test_verif_scale1 test_verif_scale2
    test_verif_scale3 test_xdp test_xdp_dynptr test_xdp_loop test_xdp_noinline test_xdp_vlan timer
    xdp_synproxy_kern xdping_kern xdpwall";

const COMMAND: &str = "
    clang-19 --target=bpf -O2 -g -w -std=gnu11 -fdebug-compilation-dir=.
    -D__TARGET_ARCH_x86 -DENABLE_ATOMICS_TESTS
    -Iinclude -Ilinux/tools/testing/selftests/bpf -Ilinux/tools/include/uapi
    -idirafter /usr/include/x86_64-linux-gnu";

/// The compiler runs that make up a suite: none, if Debian has compiled it.
pub fn plan(suite: Suite, sources: &Path) -> Result<Vec<Compilation>> {
    let (files, cpu) = match suite {
        Suite::XdpTools | Suite::LibbpfTools => return Ok(Vec::new()),
        Suite::KernelV2 => (chosen_files(), "v2"),
        Suite::KernelV3 => (chosen_files(), "v3"),
        Suite::Selftests => (all_selftests(sources)?, "v3"),
    };
    Ok(files.iter().map(|file| compilation(file, cpu)).collect())
}

/// Compiles a suite into `output`, and logs how long each object took.
pub fn compile(suite: Suite, mut plan: Vec<Compilation>, output: &Path) -> Result<()> {
    plan.par_iter_mut().try_for_each(|step| {
        match step.run(output) {
            Ok(time) => step.time = Some(time),
            // The set follows Debian's updates, which may bring one that needs generated headers.
            Err(error) if suite == Suite::Selftests && error.kind() == Compilation::REJECTED => {}
            Err(error) => {
                return Err(error).with_context(|| format!("cannot compile {}", step.name));
            }
        }
        Ok(())
    })?;
    let built = plan.iter().filter(|step| step.time.is_some()).count();
    eprintln!("Compiled {built} of {} files", plan.len());
    Ok(Compilation::write_log(&plan, output)?)
}

fn chosen_files() -> Vec<String> {
    let files = |directory: &'static str, names: &'static str| {
        let names = names.split_whitespace();
        names.map(move |name| format!("{directory}/{name}.c"))
    };
    let samples = files(SAMPLES_DIRECTORY, SAMPLES);
    samples
        .chain(files(SELFTESTS_DIRECTORY, SELFTESTS))
        .collect()
}

fn all_selftests(sources: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(sources.join(SELFTESTS_DIRECTORY))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        // The btf_* files hold types for the tests of CO-RE and of BTF dumps, not programs.
        let holds_only_types = name.starts_with("btf__core") || name.starts_with("btf_dump_");
        if name.ends_with(".c") && !holds_only_types {
            files.push(format!("{SELFTESTS_DIRECTORY}/{name}"));
        }
    }
    files.sort();
    Ok(files)
}

fn compilation(file: &str, cpu: &str) -> Compilation {
    let needs_kernel_headers = file.starts_with(SAMPLES_DIRECTORY) && !file.ends_with(".bpf.c");
    let shim = if needs_kernel_headers {
        "-Ishim -include shim.h"
    } else {
        ""
    };
    let command = format!("{COMMAND} {shim} -mcpu={cpu} -c {file}");
    let file_name = file.rsplit('/').next().unwrap_or(file);
    let name = file_name.trim_end_matches(".c").trim_end_matches(".bpf");
    Compilation {
        name: name.to_owned(),
        command: command.split_whitespace().map(str::to_owned).collect(),
        time: None,
    }
}
