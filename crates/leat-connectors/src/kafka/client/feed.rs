//! The committed records of one partition, which librdkafka fetches into a queue of their own.
#![expect(unsafe_code, reason = "the `rdkafka` crate takes records one by one, and drops the offset of an end")]

use std::ffi::{CStr, c_void};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use leat_core::{Error, Result};
use rdkafka::bindings::{self as sys, rd_kafka_message_t};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::native::{Owned, c_string, slice, string};
use super::{Client, Fault, Partition};

/// How many records are taken from the queue at once.
const STRIDE: usize = 512;

pub struct Feed {
    queue: Owned<sys::rd_kafka_queue_t>,
    topic: Owned<sys::rd_kafka_topic_t>,
    partition: Partition,
    /// Boxed, since librdkafka has its address.
    waker: Option<Box<Waker>>,
    /// The last field, so that it outlives its queue and topic.
    client: Arc<Client>,
}

pub enum Event<'a> {
    Record(Fetched<'a>),
    /// Nothing before this offset is unread. What follows, if anything, is an open transaction.
    End(i64),
    /// The partition does not have the offset that is next. Nothing more is fetched.
    OutOfRange,
    /// Fetching failed, and goes on if the error is one that passes.
    Failure(Error),
}

pub struct Fetched<'a>(&'a rd_kafka_message_t);

impl Feed {
    /// A client can feed each partition once at a time.
    pub fn start(client: &Arc<Client>, partition: &Partition, offset: i64) -> Result<Self> {
        let (name, queue) = (c_string(&partition.topic)?, client.new_queue());
        // SAFETY: the topic is ours to destroy, and both it and the queue are kept until fetching has stopped.
        let topic = unsafe {
            let topic = sys::rd_kafka_topic_new(client.ptr(), name.as_ptr(), std::ptr::null_mut());
            Owned::new(topic, sys::rd_kafka_topic_destroy)
                .filter(|topic| sys::rd_kafka_consume_start_queue(topic.ptr, partition.number, offset, queue.ptr) == 0)
        };
        let topic = topic.ok_or_else(|| Error::internal(format!("cannot fetch {partition:?} from {offset}")))?;
        Ok(Self { queue, topic, partition: partition.clone(), waker: None, client: client.clone() })
    }

    /// Has `waker` woken whenever the queue ceases to be empty.
    pub fn wake_with(&mut self, waker: Waker) {
        unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: it is the boxed waker, which is kept for as long as it is registered.
            unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
        }
        let mut waker = Box::new(waker);
        // SAFETY: the queue is alive. An earlier waker is dropped only after this has replaced it.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.queue.ptr, Some(wake), (&raw mut *waker).cast()) };
        self.waker = Some(waker);
    }

    /// Visits some of what has arrived, after waiting up to `patience` for more. Returns whether more may have.
    pub fn take(&mut self, patience: Duration, mut visit: impl FnMut(Event<'_>)) -> bool {
        let mut messages = [std::ptr::null_mut(); STRIDE];
        let millis = patience.as_millis() as i32;
        // SAFETY: the queue is alive, and the array has room for so many.
        let count = unsafe { sys::rd_kafka_consume_batch_queue(self.queue.ptr, millis, messages.as_mut_ptr(), STRIDE) };
        for &message in &messages[..count.max(0).cast_unsigned()] {
            // SAFETY: each of these is a message that is ours to destroy, and is not used after that.
            unsafe {
                visit(self.event(&*message));
                sys::rd_kafka_message_destroy(message);
            }
        }
        if count <= 0 {
            self.client.hear_faults();
        }
        count.cast_unsigned() == STRIDE
    }

    #[inline]
    fn event<'a>(&self, message: &'a rd_kafka_message_t) -> Event<'a> {
        if message.err == sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Event::Record(Fetched(message));
        }
        match Code::from(message.err) {
            Code::PartitionEOF => Event::End(message.offset),
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => Event::OutOfRange,
            code => {
                // SAFETY: the message is alive, and owns the text.
                let fault = Fault { code, text: unsafe { string(sys::rd_kafka_message_errstr(message)) } };
                Event::Failure(self.client.contact.error(&format!("fetch {}", self.partition.topic), &fault))
            }
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        // SAFETY: the queue and the topic are alive, and fetching was started.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(self.queue.ptr, None, std::ptr::null_mut());
            sys::rd_kafka_consume_stop(self.topic.ptr, self.partition.number);
        }
    }
}

impl<'a> Fetched<'a> {
    pub fn offset(&self) -> i64 {
        self.0.offset
    }

    pub fn key(&self) -> Option<&'a [u8]> {
        // SAFETY: the message owns its key.
        unsafe { slice(self.0.key.cast(), self.0.key_len) }
    }

    pub fn value(&self) -> Option<&'a [u8]> {
        // SAFETY: the message owns its value.
        unsafe { slice(self.0.payload.cast(), self.0.len) }
    }

    /// The timestamp in milliseconds, and Java's name for its type.
    pub fn timestamp(&self) -> (Option<i64>, &'static str) {
        use sys::rd_kafka_timestamp_type_t::*;
        let mut kind = RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: the message is alive.
        let millis = Some(unsafe { sys::rd_kafka_message_timestamp(self.0, &raw mut kind) }).filter(|time| *time != -1);
        match kind {
            RD_KAFKA_TIMESTAMP_CREATE_TIME => (millis, "CreateTime"),
            RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME => (millis, "LogAppendTime"),
            RD_KAFKA_TIMESTAMP_NOT_AVAILABLE => (None, "NoTimestampType"),
        }
    }

    pub fn leader_epoch(&self) -> Option<i32> {
        // SAFETY: the message is alive.
        Some(unsafe { sys::rd_kafka_message_leader_epoch(self.0) }).filter(|epoch| *epoch >= 0)
    }

    pub fn headers(&self) -> Vec<(&'a [u8], Option<&'a [u8]>)> {
        let mut headers = std::ptr::null_mut();
        // SAFETY: the message owns its headers, and they their names and values.
        unsafe {
            sys::rd_kafka_message_headers(self.0, &raw mut headers);
            let count = if headers.is_null() { 0 } else { sys::rd_kafka_header_cnt(headers) };
            let header = |index| {
                let (mut name, mut value, mut len) = (std::ptr::null(), std::ptr::null(), 0);
                sys::rd_kafka_header_get_all(headers, index, &raw mut name, &raw mut value, &raw mut len);
                (CStr::from_ptr(name).to_bytes(), slice(value.cast(), len))
            };
            (0..count).map(header).collect()
        }
    }
}
