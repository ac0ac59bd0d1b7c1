//! A ZooKeeper server that stands alone.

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
    folder: TempDir,
}

impl ZooKeeper {
    /// Starts one that allows sessions of 1 to 10 seconds, and waits until it serves.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// Starts one with further lines of `zoo.cfg`, such as `tickTime=2000`.
    pub fn start_with(settings: &str) -> Self {
        Self::create(tempfile::tempdir().unwrap(), settings, None)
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
        let mut server = Self::create(folder, &settings, Some(port));
        let port = server.port();
        server.process.await_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }

    fn create(folder: TempDir, settings: &str, tls_port: Option<Port>) -> Self {
        let port = Port::reserve();
        let settings = format!(
            "clientPort={}\nclientPortAddress=127.0.0.1\ndataDir=./data\ntickTime=500\nmaxClientCnxns=0
            admin.enableServer=false\npreAllocSize=1024\n{settings}\n",
            port.number
        );
        fs::write(folder.path().join("zoo.cfg"), settings).unwrap();
        Self { process: launch(folder.path(), port.number), port, tls_port, folder }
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
        self.process = launch(self.folder.path(), self.port.number);
    }
}

fn launch(folder: &Path, port: u16) -> Process {
    let debian = || DEBIAN_JARS.map(|jar| format!("/usr/share/java/{jar}.jar")).join(":").into();
    let classpath = std::env::var_os("LEAT_TEST_ZOOKEEPER_CLASSPATH").unwrap_or_else(debian);
    let mut process = Process::start(Path::new("java"), folder, |command| {
        command.env("CLASSPATH", classpath).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        command.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]);
        command.args([
            "-Dzookeeper.jmx.log4j.disable=true",
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            "zoo.cfg",
        ])
    });
    process.await_ready(|| report(port).is_ok_and(|report| report.contains("Mode: standalone")));
    process
}

fn report(port: u16) -> io::Result<String> {
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    server.set_read_timeout(Some(Duration::from_secs(2)))?;
    server.write_all(b"srvr")?;
    io::read_to_string(server)
}
