//! ZooKeeper servers, alone or in an ensemble.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Certificates, Port, Process, Server};

/// The first jar names most of the others, but not those for TLS and logging.
const DEBIAN_JARS: [&str; 5] =
    ["zookeeper", "netty-codec", "netty-resolver", "netty-transport-native-unix-common", "slf4j-simple"];

/// A ZooKeeper server. Without Debian's package, `LEAT_TEST_ZOOKEEPER_CLASSPATH` names its jars.
pub struct ZooKeeper {
    process: Process,
    port: Port,
    tls_port: Option<Port>,
    _peer_ports: Vec<Port>,
    folder: TempDir,
}

impl ZooKeeper {
    /// Starts one that allows sessions of 1 to 10 seconds, and waits until it serves.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// Starts one with further lines of `zoo.cfg`, such as `tickTime=2000`.
    pub fn start_with(settings: &str) -> Self {
        let mut server = Self::create(tempfile::tempdir().unwrap(), settings, None, Vec::new());
        server.await_ready();
        server
    }

    /// Starts three that replicate each other, and waits until they have a leader.
    pub fn start_ensemble() -> Vec<Self> {
        let ports = [(); 3].map(|()| [Port::reserve(), Port::reserve()]);
        let mut settings = "initLimit=60\nsyncLimit=20\nmaxSessionTimeout=60000\n".to_owned();
        for (id, [quorum, election]) in (1..).zip(&ports) {
            settings += &format!("server.{id}=127.0.0.1:{}:{}\n", quorum.number, election.number);
        }
        let create = |(id, ports): (u8, [Port; 2])| {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join("data")).unwrap();
            fs::write(folder.path().join("data/myid"), id.to_string()).unwrap();
            Self::create(folder, &settings, None, ports.into())
        };
        // None is ready until another runs.
        let mut servers: Vec<_> = (1..).zip(ports).map(create).collect();
        servers.iter_mut().for_each(Self::await_ready);
        servers
    }

    /// Starts one whose [`port`](Server::port) takes only TLS connections, from clients with a certificate.
    pub fn start_with_tls(certificates: &Certificates) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
        let identity = [certificates.key(), certificates.certificate()].map(|file| fs::read(file).unwrap());
        fs::write(folder.path().join("identity.pem"), identity.concat()).unwrap();
        fs::copy(certificates.authority(), folder.path().join("authority.pem")).unwrap();
        let settings = format!(
            "secureClientPort={}\nsecureClientPortAddress=127.0.0.1
            serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
            ssl.keyStore.location=identity.pem\nssl.trustStore.location=authority.pem",
            port.number
        );
        let mut server = Self::create(folder, &settings, Some(port), Vec::new());
        server.await_ready();
        server
    }

    fn create(folder: TempDir, settings: &str, tls_port: Option<Port>, peer_ports: Vec<Port>) -> Self {
        let port = Port::reserve();
        let settings = format!(
            "clientPort={}\nclientPortAddress=127.0.0.1\ndataDir=./data\ntickTime=500\nmaxClientCnxns=0
            admin.enableServer=false\npreAllocSize=1024\n{settings}\n",
            port.number
        );
        fs::write(folder.path().join("zoo.cfg"), settings).unwrap();
        Self { process: launch(folder.path()), port, tls_port, _peer_ports: peer_ports, folder }
    }

    fn await_ready(&mut self) {
        let (plain, public) = (self.port.number, self.port());
        let serves = || report(plain).is_ok_and(|report| report.contains("Mode: "));
        self.process.await_ready(|| serves() && TcpStream::connect(("127.0.0.1", public)).is_ok());
    }

    /// Whether it leads its ensemble.
    pub fn is_leader(&self) -> bool {
        report(self.port.number).is_ok_and(|report| report.contains("Mode: leader"))
    }

    /// The URL of the job `/leat` there.
    pub fn url(&self) -> String {
        format!("zk://127.0.0.1:{}/leat", self.port())
    }
}

impl Server for ZooKeeper {
    fn port(&self) -> u16 {
        self.tls_port.as_ref().unwrap_or(&self.port).number
    }

    fn stop(&mut self) {
        self.process.stop(libc::SIGTERM);
    }

    fn kill(&mut self) {
        self.process.kill();
    }

    fn restart(&mut self) {
        self.kill();
        self.process = launch(self.folder.path());
        self.await_ready();
    }
}

fn launch(folder: &Path) -> Process {
    let debian = || DEBIAN_JARS.map(|jar| format!("/usr/share/java/{jar}.jar")).join(":").into();
    let classpath = std::env::var_os("LEAT_TEST_ZOOKEEPER_CLASSPATH").unwrap_or_else(debian);
    Process::start(Path::new("java"), folder, |command| {
        command.env("CLASSPATH", classpath).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        command.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]);
        command.args([
            "-Dzookeeper.jmx.log4j.disable=true",
            "org.apache.zookeeper.server.quorum.QuorumPeerMain",
            "./zoo.cfg",
        ])
    })
}

fn report(port: u16) -> io::Result<String> {
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    server.set_read_timeout(Some(Duration::from_secs(2)))?;
    server.write_all(b"srvr")?;
    io::read_to_string(server)
}
