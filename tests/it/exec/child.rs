//! Running a test again in a process of its own, to give it an environment, a user or a weaker
//! kernel without disturbing the others.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

const FOLDER: &str = "SWARM_TEST_CHILD_FOLDER";

/// In the child, the folder that its parent prepared.
pub fn folder() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(PathBuf::from)
}

/// A command that runs the current test alone, and the folder that it will be given.
pub fn rerun() -> (Command, TempDir) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let thread = std::thread::current();
    let mut command = Command::new("/proc/self/exe");
    command.args([thread.name().expect("a test's name"), "--exact"]);
    command.env(FOLDER, folder.path());
    command.current_dir(folder.path());
    (command, folder)
}

pub fn assert_passes(command: &mut Command) {
    let output = command.output().expect("the test binary starts");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(" 1 passed"), "{command:?}\n{printed}");
}

/// Puts `dir` first on the child's `PATH`.
pub fn prepend_to_path(command: &mut Command, dir: &Path) {
    let path = std::env::var("PATH").expect("a PATH");
    command.env("PATH", format!("{}:{path}", dir.display()));
}

/// Makes a system call fail in the child, as it does where the kernel lacks or forbids it.
pub fn without_system_call(command: &mut Command, call: libc::c_long) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    use std::os::unix::process::CommandExt;
    let refuse = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    let mut filter = [
        (BPF_LD | BPF_W | BPF_ABS, 0, 0),
        (BPF_JMP | BPF_JEQ, 1, call as u32),
        (BPF_RET, 0, refuse),
        (BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ]
    .map(|(code, jf, k)| libc::sock_filter { code: code as u16, jt: 0, jf, k });
    let install = move || {
        let (len, filter) = (filter.len() as u16, filter.as_mut_ptr());
        let program = libc::sock_fprog { len, filter };
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: `program` describes the filter, which outlives the call.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(install) };
}

/// Runs the current test in each setting that changes how the sandbox works: with and without
/// namespaces and, if we are root, also as an ordinary user.
pub fn in_every_setting(run: impl Fn(&mut Command, &Path)) {
    use std::os::unix::process::CommandExt;
    let nobody = rustix::process::geteuid().is_root().then_some(65534);
    for user in [None].into_iter().chain(nobody.map(Some)) {
        for namespaces in [true, false] {
            let (mut command, folder) = rerun();
            command.env("SETTING", format!("user {user:?}, namespaces {namespaces}"));
            if let Some(id) = user {
                std::os::unix::fs::chown(&folder, user, user).expect("root can give a folder away");
                command.uid(id).gid(id).env("PATH", "/usr/bin:/bin");
            }
            if !namespaces {
                without_system_call(&mut command, libc::SYS_unshare);
            }
            run(&mut command, folder.path());
        }
    }
}
