//! Why a request to Kafka or to an HTTP service failed. No message holds a secret.

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is wrong, so trying again cannot help.
    #[error("{0}")]
    Config(String),
    #[error("cannot reach {url}: {cause}; check the address, and that the service runs")]
    Unreachable { url: String, cause: String },
    #[error("{url} answered {status}: {message}")]
    Status { url: String, status: u16, message: String },
    #[error(
        "cannot {operation} Kafka topic {topic} at {brokers}: {cause}; check that the brokers \
         run and admit this client"
    )]
    Kafka { operation: &'static str, topic: String, brokers: String, cause: String },
}
