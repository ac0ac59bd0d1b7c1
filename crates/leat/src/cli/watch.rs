//! The flags that let a running job be watched.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use crate::live::Live;
use crate::{Control, Job, Result, RunOptions};

#[derive(Args)]
pub struct Watch {
    /// Serve the job's page, /metrics and /healthz on this address, such as 127.0.0.1:9464
    #[cfg(feature = "http")]
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Where other workers reach that address [default: the same, with this machine's name for 0.0.0.0]
    #[cfg(feature = "http")]
    #[arg(long, value_name = "HOST:PORT", requires = "http")]
    advertise: Option<String>,
    /// Keep the figures of the job's page in this file, as JSON
    #[arg(long, value_name = "FILE", env = "LEAT_REPORT")]
    report: Option<PathBuf>,
}

impl Watch {
    /// Does what the flags ask until the result is dropped.
    pub fn start(&self, job: &Job, options: &mut RunOptions, control: &Arc<Control>) -> Result<impl Sized + use<>> {
        let live = Live::new(job, options, control.clone())?;
        #[cfg(feature = "http")]
        let endpoint = self.serve(job, &live, options)?;
        #[cfg(not(feature = "http"))]
        let endpoint = None::<()>;
        let is_watched = endpoint.is_some() || self.report.is_some();
        Ok((is_watched.then(|| live.sample(self.report.clone())).transpose()?, endpoint))
    }

    #[cfg(feature = "http")]
    fn serve(&self, job: &Job, live: &Arc<Live>, options: &mut RunOptions) -> Result<Option<crate::http::Endpoint>> {
        let Some(address) = self.http.as_ref().or(job.http.as_ref()) else { return Ok(None) };
        options.address = self.advertise.clone().or(options.address.take());
        let mut reads = crate::reads::Reads::new(job, live.control.clone());
        let endpoint = crate::http::Endpoint::start(address, live.clone(), options, &mut reads)?;
        let token = match std::env::var_os(leat_http::Token::VARIABLE) {
            Some(_) => leat_http::Token::VARIABLE.to_owned(),
            None => crate::http::token_file(options).display().to_string(),
        };
        super::terminal::note(&format!("Serving http://{}/ with the token in {token}.", endpoint.address));
        Ok(Some(endpoint))
    }
}
