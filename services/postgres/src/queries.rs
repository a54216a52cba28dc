//! Answers statements, in both the simple and the extended protocol.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::{Sink, SinkExt, stream};
use lasthop_store::arrow::datatypes::Schema;
use lasthop_store::{CATALOG, Error, IsCancelled, Limits, Reader};
use pgwire::api::portal::{Format, Portal};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use pgwire::api::results::{
    DataRowEncoder, DescribePortalResponse, DescribeStatementResponse, FieldFormat, FieldInfo,
    QueryResponse, Response, Tag,
};
use pgwire::api::stmt::{QueryParser, StoredStatement};
use pgwire::api::{ClientInfo, Type};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::PgWireBackendMessage;

use crate::database::{Columns, Database, Refusal, ResultSet};
use crate::parameters::{self, Sent};
use crate::statement::{Statement, statements};
use crate::values::{encode, type_of};
use crate::{copy, error, report};

#[derive(Clone)]
pub(crate) struct Queries {
    pub(crate) database: Arc<dyn Database>,
}

#[derive(Clone)]
pub(crate) struct Prepared {
    statement: Statement,
    /// As the client was told of them, and so as it will read them.
    columns: OnceLock<Columns>,
}

impl From<Statement> for Prepared {
    fn from(statement: Statement) -> Self {
        Self { statement, columns: OnceLock::new() }
    }
}

impl Prepared {
    /// `None` if it gives no rows.
    fn text(
        &self,
        declared: &[Option<Type>],
        values: &[Sent<'_>],
        caught_up: bool,
    ) -> PgWireResult<Option<String>> {
        match &self.statement {
            Statement::Query { pieces, .. } | Statement::Copy(pieces) => {
                parameters::fill(pieces, &parameters::types(pieces, declared), values).map(Some)
            }
            Statement::CaughtUp => Ok(Some(format!("SELECT {caught_up} AS caught_up"))),
            _ => Ok(None),
        }
    }
}

impl Queries {
    pub(crate) fn most_rows(&self) -> usize {
        self.database.limits().rows
    }

    /// It is stopped when this future is dropped, as it is when the client cancels or goes.
    async fn run(
        &self,
        prepared: &Prepared,
        text: String,
        format: Format,
        limits: Limits,
    ) -> PgWireResult<ResultSet> {
        let told = prepared.columns.get().cloned();
        let read = move |reader: &Reader, is_cancelled: IsCancelled<'_>| {
            let columns = |schema: &Schema| {
                let own =
                    schema.fields().iter().map(|it| (it.name().clone(), type_of(it.data_type())));
                told.clone().unwrap_or_else(|| own.collect())
            };
            let (mut rows, mut encoding) = (Vec::new(), None);
            let path = format!("main,{CATALOG}.main");
            let schema = reader.each_row(&text, &path, limits, is_cancelled, |batch, row| {
                let (out, fields) = encoding.get_or_insert_with(|| {
                    let fields = Arc::new(fields(&columns(batch.schema_ref()), &format));
                    (DataRowEncoder::new(Arc::clone(&fields)), fields)
                });
                let row = encode(out, fields, batch, row)?;
                let bytes = row.data.len();
                rows.push(row);
                Ok(bytes)
            })?;
            Ok(ResultSet { columns: columns(&schema), rows })
        };
        match (self.database.run(Box::new(read)).await, &prepared.statement) {
            (
                Err(Refusal::Failed(Error::Invalid(_))),
                Statement::Query { is_about_nothing: true, .. },
            ) => {
                let columns = prepared.columns.get().cloned();
                let columns = columns.unwrap_or_else(|| vec![("nothing".to_owned(), Type::TEXT)]);
                Ok(ResultSet { columns, rows: Vec::new() })
            }
            (result, _) => Ok(result?),
        }
    }

    async fn describe(
        &self,
        prepared: &StoredStatement<Prepared>,
        values: &[Sent<'_>],
    ) -> PgWireResult<Columns> {
        let text = prepared.statement.text(&prepared.parameter_types, values, false)?;
        let is_copy = matches!(prepared.statement.statement, Statement::Copy(_));
        let Some(text) = text.filter(|_| !is_copy) else {
            return Ok(Vec::new());
        };
        let limits = Limits { rows: 0, ..self.database.limits() };
        Ok(self.run(&prepared.statement, text, Format::UnifiedText, limits).await?.columns)
    }

    /// What it gives is taken off `limits`.
    async fn answer<C>(
        &self,
        client: &mut C,
        portal: Asked<'_>,
        limits: &mut Limits,
    ) -> PgWireResult<Response>
    where
        C: Sink<PgWireBackendMessage> + Unpin + Send,
        PgWireError: From<C::Error>,
    {
        let Asked { prepared, declared, values, format } = portal;
        let warning = |message: &str| {
            PgWireBackendMessage::NoticeResponse(report("WARNING", "01000", message).into())
        };
        match prepared.statement {
            Statement::Begin => return Ok(Response::TransactionStart(Tag::new("BEGIN"))),
            Statement::End(tag) => return Ok(Response::TransactionEnd(Tag::new(tag))),
            Statement::Ignored { tag, sets_time_zone } => {
                if sets_time_zone {
                    client.feed(warning("the time zone stays UTC: use AT TIME ZONE")).await?;
                }
                return Ok(Response::Execution(Tag::new(tag)));
            }
            Statement::CaughtUp | Statement::Query { .. } | Statement::Copy(_) => {}
        }
        let caught_up = self.database.catch_up().await;
        if !caught_up {
            client
                .feed(warning("Lasthop is behind, so rows may be missing or out of date"))
                .await?;
        }
        let lacking = self.database.lacking();
        if !lacking.is_empty() {
            let message = format!(
                "this node is a shard, so the rows lack the jobs of {}",
                lacking.in_words()
            );
            client.feed(warning(&message)).await?;
        }
        let text = prepared.text(declared, values, caught_up)?.unwrap_or_default();
        if let Statement::Copy(_) = prepared.statement {
            // The client was told of no columns, since they do not come as rows.
            let prepared = Prepared::from(prepared.statement.clone());
            let result = self.run(&prepared, text, Format::UnifiedBinary, *limits).await?;
            return Ok(copy::send(client, result).await?);
        }
        let ResultSet { columns, rows } = self.run(prepared, text, format.clone(), *limits).await?;
        let bytes = rows.iter().map(|row| row.data.len()).sum();
        limits.bytes = limits
            .bytes
            .checked_sub(bytes)
            .ok_or_else(|| error("54000", "the results are over the limit of 32 MiB"))?;
        let rows = stream::iter(rows.into_iter().map(Ok));
        Ok(Response::Query(QueryResponse::new(fields(&columns, format).into(), rows)))
    }
}

struct Asked<'a> {
    prepared: &'a Prepared,
    declared: &'a [Option<Type>],
    values: &'a [Sent<'a>],
    format: &'a Format,
}

fn is_binary(format: &Format, at: usize) -> bool {
    !matches!(format, Format::Individual(each) if at >= each.len()) && format.is_binary(at)
}

fn fields(columns: &Columns, format: &Format) -> Vec<FieldInfo> {
    let field = |(at, (name, kind)): (usize, &(String, Type))| {
        let format = if is_binary(format, at) { FieldFormat::Binary } else { FieldFormat::Text };
        FieldInfo::new(name.clone(), None, None, kind.clone(), format)
    };
    columns.iter().enumerate().map(field).collect()
}

fn values(portal: &Portal<Prepared>) -> Vec<Sent<'_>> {
    let all = portal.parameters.iter().enumerate();
    all.map(|(at, it)| Sent {
        bytes: it.as_deref(),
        is_binary: is_binary(&portal.parameter_format, at),
    })
    .collect()
}

#[async_trait]
impl SimpleQueryHandler for Queries {
    async fn do_query<C>(&self, client: &mut C, query: &str) -> PgWireResult<Vec<Response>>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let (mut responses, mut limits) = (Vec::new(), self.database.limits());
        let statements = statements(query);
        // Its rows are sent at once, so they would overtake the answers before them.
        if statements.iter().skip(1).any(|it| matches!(it, Statement::Copy(_))) {
            return Err(error("0A000", "send COPY in a message of its own"));
        }
        for statement in statements {
            let asked = Asked {
                prepared: &statement.into(),
                declared: &[],
                values: &[],
                format: &Format::UnifiedText,
            };
            responses.push(self.answer(client, asked, &mut limits).await?);
        }
        responses.extend(responses.is_empty().then_some(Response::EmptyQuery));
        Ok(responses)
    }
}

/// Describing a statement needs the store, so the handler does that itself.
#[async_trait]
impl QueryParser for Queries {
    type Statement = Prepared;

    async fn parse_sql<C>(
        &self,
        _: &C,
        sql: &str,
        _: &[Option<Type>],
    ) -> PgWireResult<Option<Prepared>>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let mut all = statements(sql);
        let last = all.pop().map(Prepared::from);
        all.is_empty()
            .then_some(last)
            .ok_or_else(|| error("42601", "prepare one statement at a time"))
    }

    fn get_parameter_types(&self, _: &Prepared) -> PgWireResult<Vec<Type>> {
        Err(error("XX000", "the handler describes statements"))
    }

    fn get_result_schema(&self, _: &Prepared, _: Option<&Format>) -> PgWireResult<Vec<FieldInfo>> {
        Err(error("XX000", "the handler describes statements"))
    }
}

#[async_trait]
impl ExtendedQueryHandler for Queries {
    type Statement = Prepared;
    type QueryParser = Self;

    fn query_parser(&self) -> Arc<Self> {
        Arc::new(self.clone())
    }

    async fn do_describe_statement<C>(
        &self,
        _: &mut C,
        target: &StoredStatement<Prepared>,
    ) -> PgWireResult<DescribeStatementResponse>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let pieces = target.statement.statement.pieces().unwrap_or_default();
        let types = parameters::types(pieces, &target.parameter_types);
        let columns = self.describe(target, &vec![Sent::default(); types.len()]).await?;
        let columns = target.statement.columns.get_or_init(|| columns);
        Ok(DescribeStatementResponse::new(types, fields(columns, &Format::UnifiedText)))
    }

    async fn do_describe_portal<C>(
        &self,
        _: &mut C,
        target: &Portal<Prepared>,
    ) -> PgWireResult<DescribePortalResponse>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let columns = self.describe(&target.statement, &values(target)).await?;
        Ok(DescribePortalResponse::new(fields(&columns, &target.result_column_format)))
    }

    async fn do_query<C>(
        &self,
        client: &mut C,
        portal: &Portal<Prepared>,
        _: usize,
    ) -> PgWireResult<Response>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let StoredStatement { statement: prepared, parameter_types: declared, .. } =
            &*portal.statement;
        let asked = Asked {
            prepared,
            declared,
            values: &values(portal),
            format: &portal.result_column_format,
        };
        self.answer(client, asked, &mut self.database.limits()).await
    }
}
