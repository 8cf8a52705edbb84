/*
 * format.c
 *	  Puts an event into each service's format.  Runs in the reporter.
 *
 * A message holds at most BGV_EVENT_FINDINGS findings, so its size is bounded,
 * and never any row data.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "report/format.h"
#include "report/json.h"
#include "text.h"
#include "wait.h"

#define SLACK_FINDINGS 5
#define PAGERDUTY_SUMMARY_BYTES 1024

/* Outlasts missed refreshes, and a restart of the server. */
#define FIRING_SECONDS (15 * SECS_PER_MINUTE)

static const char *const type_names[BGV_EVENT_TYPES] = {
	"finding.opened", "finding.closed", "health.changed", "test",
	"pass.finished"};

/* An event, with what is still known of the things that it is about. */
typedef struct Message
{
	const BgvEvent *event;
	int count;
	BgvFinding findings[BGV_EVENT_FINDINGS];
	BgvPass pass;
	const char *headline;
} Message;

char *
bgv_event_id(const BgvEvent *event)
{
	return psprintf("msg_" INT64_FORMAT "_" INT64_FORMAT, bgv_node_id(),
					event->serial);
}

static bool
is_about_findings(const BgvEvent *event)
{
	return event->type == BGV_EVENT_OPENED || event->type == BGV_EVENT_CLOSED;
}

/* The same from an alert's first message to its last, and for no other. */
static char *
alert_key(const BgvEvent *event)
{
	if (is_about_findings(event))
		return psprintf("bgverify-" INT64_FORMAT "-" INT64_FORMAT,
						bgv_node_id(), event->subject);
	return psprintf("bgverify-" INT64_FORMAT "-%s", bgv_node_id(),
					event->type == BGV_EVENT_TEST ? "test" : "health");
}

static const char *
headline(const Message *message)
{
	const BgvEvent *event = message->event;
	const char *first = message->count > 0
							? bgv_finding_summary(&message->findings[0])
							: "see bgverify.finding_history";
	const char *what = event->total > 1 ? psprintf("%d findings, among them %s",
												   event->total, first)
										: first;
	const char *node = bgv_node_name();

	switch (event->type)
	{
		case BGV_EVENT_OPENED:
			return psprintf("bgverify %s on %s%s: %s",
							bgv_severity_names[event->severity], node,
							event->reminder ? ", still open" : "", what);
		case BGV_EVENT_CLOSED:
			return psprintf("bgverify on %s, closed: %s", node, what);
		case BGV_EVENT_HEALTH:
			return psprintf("bgverify%s on %s: %s",
							event->resolves ? "" : " warning", node,
							event->reason);
		case BGV_EVENT_PASS:
			return psprintf("bgverify on %s: pass " INT64_FORMAT
							" finished, with " INT64_FORMAT " errors open",
							node, event->subject, message->pass.errors);
		default:
			return psprintf("bgverify on %s: this is a test", node);
	}
}

static void
write_data(StringInfo json, const char *key, const Message *message)
{
	const BgvEvent *event = message->event;
	BgvRow row = {0};

	bgv_json_open(json, key, '{');
	if (event->type == BGV_EVENT_PASS)
		bgv_pass_columns(&row, &message->pass);
	else
		bgv_row_text(&row, "node", bgv_node_name());
	bgv_row_text(&row, "role", bgv_role_name());
	bgv_row_text(&row, "summary", message->headline);
	if (event->type == BGV_EVENT_HEALTH)
	{
		bgv_row_text(&row, "health", bgv_health_names[event->health]);
		bgv_row_text(&row, "reason", event->reason);
	}
	if (is_about_findings(event))
	{
		bgv_row_bigint(&row, "total", event->total);
		bgv_row_boolean(&row, "reminder", event->reminder);
	}
	bgv_json_columns(json, &row);
	bgv_json_open(json, "findings", '[');
	for (int i = 0; i < message->count; i++)
	{
		row.count = 0;
		bgv_finding_columns(&row, &message->findings[i]);
		if (event->type == BGV_EVENT_CLOSED)
			bgv_finding_closing_columns(&row, &message->findings[i]);
		bgv_json_open(json, NULL, '{');
		bgv_json_columns(json, &row);
		bgv_json_close(json, '}');
	}
	bgv_json_close(json, ']');
	bgv_json_close(json, '}');
}

static void
write_json(StringInfo json, const Message *message)
{
	bgv_json_text(json, "type", type_names[message->event->type]);
	bgv_json_text(json, "id", bgv_event_id(message->event));
	bgv_json_time(json, "timestamp", message->event->at);
	write_data(json, "data", message);
}

/* The lines that follow the headline where a person reads the message. */
static char *
description(const Message *message)
{
	const BgvFinding *first = &message->findings[0];
	int listed = message->count > 1 ? Min(message->count, SLACK_FINDINGS) : 0;
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < listed; i++)
		appendStringInfo(&text, "\n- %s",
						 bgv_finding_summary(&message->findings[i]));
	if (listed > 0 && message->event->total > listed)
		appendStringInfo(&text, "\n- and %d more",
						 message->event->total - listed);
	if (message->count > 0 && message->event->type == BGV_EVENT_OPENED)
		appendStringInfo(
			&text, "\nFinding " INT64_FORMAT ", file %s: %s.\n%s", first->id,
			first->path, first->detail,
			bgv_finding_advice(first, bgv_finding_is_repairable(first)));
	else if (message->count == 1)
		appendStringInfo(&text, "\nFinding " INT64_FORMAT ": %s.", first->id,
						 bgv_closed_reason_names[first->closed_reason]);
	return text.data;
}

/* Markup is off, so that a name with underscores or stars stays as it is. */
static void
write_slack(StringInfo json, const Message *message)
{
	BgvRow options = {0};
	StringInfoData text;

	initStringInfo(&text);
	for (const char *c =
			 psprintf("%s%s", message->headline, description(message));
		 *c; c++)
	{
		if (*c == '&' || *c == '<' || *c == '>')
			appendStringInfoString(
				&text, *c == '&' ? "&amp;" : (*c == '<' ? "&lt;" : "&gt;"));
		else
			appendStringInfoChar(&text, *c);
	}
	bgv_json_text(json, "text", text.data);
	bgv_row_boolean(&options, "mrkdwn", false);
	bgv_json_columns(json, &options);
}

static void
write_pagerduty(StringInfo json, const Message *message,
				const BgvEndpoint *endpoint)
{
	const BgvEvent *event = message->event;
	char summary[PAGERDUTY_SUMMARY_BYTES];

	bgv_json_text(json, "routing_key", endpoint->routing_key);
	bgv_json_text(json, "event_action",
				  event->resolves ? "resolve" : "trigger");
	bgv_json_text(json, "dedup_key", alert_key(event));
	if (event->resolves)
		return;
	BGV_COPY_TEXT(summary, message->headline);
	bgv_json_text(json, "client", "bgverify");
	bgv_json_open(json, "payload", '{');
	bgv_json_text(json, "summary", summary);
	bgv_json_text(json, "source", bgv_node_name());
	bgv_json_text(json, "severity",
				  event->severity == BGV_ERROR
					  ? "critical"
					  : bgv_severity_names[event->severity]);
	bgv_json_time(json, "timestamp", event->at);
	bgv_json_text(json, "component", "postgresql");
	bgv_json_text(json, "class",
				  message->count > 0 ? bgv_kinds[message->findings[0].kind].name
									 : type_names[event->type]);
	write_data(json, "custom_details", message);
	bgv_json_close(json, '}');
}

/* Labels are an alert's identity, so names, which can change, are not there. */
static void
write_alertmanager(StringInfo json, const Message *message)
{
	const BgvEvent *event = message->event;
	const char *text = description(message);
	int lifetime =
		event->type == BGV_EVENT_TEST ? SECS_PER_MINUTE : FIRING_SECONDS;

	bgv_json_open(json, "labels", '{');
	if (is_about_findings(event))
		bgv_json_text(json, "alertname", "BgverifyFinding");
	else
		bgv_json_text(json, "alertname",
					  event->type == BGV_EVENT_TEST ? "BgverifyTest"
													: "BgverifyHealth");
	bgv_json_text(json, "node", bgv_node_name());
	bgv_json_text(json, "severity", bgv_severity_names[event->severity]);
	bgv_json_text(json, "key", alert_key(event));
	bgv_json_close(json, '}');
	bgv_json_open(json, "annotations", '{');
	bgv_json_text(json, "summary", message->headline);
	if (text[0] != '\0')
		bgv_json_text(json, "description", text + 1);
	bgv_json_close(json, '}');
	bgv_json_time(json, "startsAt", Min(event->since, event->at));
	bgv_json_time(json, "endsAt",
				  event->resolves
					  ? event->at
					  : bgv_seconds_after(GetCurrentTimestamp(), lifetime));
}

char *
bgv_format_event(const BgvEvent *event, const BgvEndpoint *endpoint)
{
	Message *message = palloc0(sizeof(Message));
	StringInfoData json;

	message->event = event;
	for (int i = 0; i < event->shown; i++)
		message->count += bgv_store_get(event->finding_ids[i],
										&message->findings[message->count]);
	if (event->type == BGV_EVENT_PASS)
		(void) bgv_finished_pass(event->subject, &message->pass);
	message->headline = headline(message);

	initStringInfo(&json);
	bgv_json_open(&json, NULL, '{');
	if (endpoint->format == BGV_FORMAT_SLACK)
		write_slack(&json, message);
	else if (endpoint->format == BGV_FORMAT_PAGERDUTY)
		write_pagerduty(&json, message, endpoint);
	else if (endpoint->format == BGV_FORMAT_ALERTMANAGER)
		write_alertmanager(&json, message);
	else
		write_json(&json, message);
	bgv_json_close(&json, '}');
	return endpoint->format == BGV_FORMAT_ALERTMANAGER
			   ? psprintf("[%s]", json.data)
			   : json.data;
}
