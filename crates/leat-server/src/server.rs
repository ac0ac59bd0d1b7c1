//! A server's parts, its start and its stop.

use std::fmt::Display;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::text::printable;
use leat_core::{Context, Error, Result};
use leat_http::Token;
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};

use crate::counters::Counters;
use crate::executor::{Launcher, LocalExecutor};
use crate::folder::DataFolder;
use crate::job::{Ending, Record};
use crate::lease::Lease;
use crate::settings::{Settings, TOKEN_FILE};
use crate::state::StateRoot;
use crate::store::{Address, Peer, Store};
use crate::time::Time;
use crate::{api, duties};

/// How long a stopping server waits, beyond its jobs' grace, to get their endings on record.
const LAST_WRITES: Duration = Duration::from_secs(5);

pub struct Server {
    pub settings: Settings,
    pub folder: DataFolder,
    /// The working folder, which its jobs start in.
    pub directory: PathBuf,
    pub state_root: StateRoot,
    pub store: Arc<Store>,
    pub lease: Lease,
    pub local: LocalExecutor,
    pub counters: Counters,
}

/// Serves until SIGINT or SIGTERM.
pub fn serve(settings: Settings) -> Result<()> {
    close_stdin()?;
    let runtime = Runtime::new()?;
    let (mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let folder = DataFolder::open(&settings.data_dir)?;
    let token_file = folder.path.join(TOKEN_FILE);
    let token = Token::find_or_create(&token_file)?;
    let listener = TcpListener::bind(settings.listen).context(|| format!("cannot listen on {}", settings.listen))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let server = Arc::new(Server::open(settings, folder, address, runtime.handle())?);
    duties::start(&server)?;
    note(format_args!("server {} is listening on http://{address}", server.folder.id));
    if Token::from_environment()?.is_none() {
        note(format_args!("its token is in {}", token_file.display()));
    }

    let serving = runtime.spawn(api::serve(listener, server.clone(), token));
    let outcome = runtime.block_on(async {
        tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            served = serving => served.unwrap_or_else(|panic| Err(Error::internal(panic))),
        }
    });
    let outcome = outcome.and(server.stop());
    // The duties use the runtime until the process ends.
    std::mem::forget(runtime);
    outcome
}

/// Planning a script samples its input, which must not wait for, or take from, the server's terminal.
#[allow(unsafe_code)]
fn close_stdin() -> std::io::Result<()> {
    let nothing = std::fs::File::open("/dev/null")?;
    // SAFETY: both descriptors are open, and standard input stays so.
    if unsafe { libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO) } < 0 {
        Err(std::io::Error::last_os_error())
    } else {
        Ok(())
    }
}

impl Server {
    fn open(settings: Settings, folder: DataFolder, address: SocketAddr, runtime: &Handle) -> Result<Self> {
        let state_root = StateRoot::open(settings.state.as_deref(), settings.coordinator.as_deref(), &folder.path)?;
        let database = settings.db.as_deref().map_or(Ok(Address::Sqlite(folder.path.join("jobs.db"))), str::parse)?;
        let store = Arc::new(Store::open(database, runtime.clone())?);
        let launcher = Launcher {
            program: std::env::current_exe()?,
            staging: folder.staging(),
            state_root: state_root.clone(),
            environment: settings.job_environment(),
            job_memory: settings.job_memory,
        };
        let peer = Peer {
            id: folder.id.clone(),
            address: address.to_string(),
            started_at: Time::now(),
            state_root: state_root.id.clone(),
        };
        Ok(Self {
            directory: std::env::current_dir().context(|| "the working folder")?,
            local: LocalExecutor::new(&folder.id, launcher, store.clone(), &settings),
            lease: Lease::take(&store, peer, settings.lease)?,
            counters: Counters::default(),
            settings,
            folder,
            state_root,
            store,
        })
    }

    /// Puts an attempt's end on record. Returns false if the job has changed since it was read.
    pub fn end(&self, record: Record, ending: Ending) -> Result<bool> {
        let Some(Record { job, .. }) = self.store.swap(record.ended(ending))? else { return Ok(false) };
        self.counters.ended(job.status).inspect(|count| count.add());
        let reason = job.reason.map_or(String::new(), |reason| format!(": {}", printable(&reason)));
        note(format_args!("job {} is now {}{reason}", job.id, job.status));
        Ok(true)
    }

    fn stop(&self) -> Result<()> {
        note("stopping");
        self.local.shut_down();
        let deadline = Instant::now() + self.settings.cancel_grace + LAST_WRITES;
        while self.local.load() > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.lease.release(&self.store)
    }
}

/// A line in the server's own log. A server outlives the reader of that.
pub fn note(text: impl Display) {
    std::io::stderr().write_all(format!("{} {text}\n", Time::now()).as_bytes()).ok();
}
