//! Wakes the other processes of this machine: a file that one touches and the others watch.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::Notify;

#[derive(Clone)]
pub(super) struct Bell(PathBuf);

impl Bell {
    pub fn new(folder: &Path) -> Self {
        Self(folder.join("coordinator.bell"))
    }

    pub fn ring(&self) {
        // Watchers also poll, so a failure only delays them.
        File::options().write(true).open(&self.0).ok();
    }

    /// Calls `notify` after each ring, until the result is dropped.
    #[cfg(target_os = "linux")]
    pub fn listen(&self, notify: Notify) -> io::Result<impl Send + Sync + use<>> {
        use std::io::Read;
        use std::sync::Arc;

        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

        struct Listener(Arc<File>, i32);
        impl Drop for Listener {
            fn drop(&mut self) {
                // This is an event too, which wakes the thread.
                inotify::remove_watch(&self.0, self.1).ok();
            }
        }

        File::create(&self.0)?;
        let events = Arc::new(File::from(inotify::init(CreateFlags::CLOEXEC)?));
        let watch = inotify::add_watch(&events, &self.0, WatchFlags::CLOSE_WRITE)?;
        let listener = Arc::new(Listener(events.clone(), watch));
        let listening = Arc::downgrade(&listener);
        std::thread::Builder::new().name("leat-bell".to_owned()).spawn(move || {
            let go_on = |read: io::Result<usize>| read.err().is_none_or(|e| e.kind() == io::ErrorKind::Interrupted);
            while go_on((&*events).read(&mut [0; 1024])) && listening.strong_count() > 0 {
                notify();
            }
        })?;
        Ok(listener)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn listen(&self, _: Notify) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
