/*
 * deliver.c
 *	  Sends each endpoint its events in order, until it has taken them.  Runs
 *	  in the reporter.  Endpoints share nothing here, so a dead one delays no
 *	  other.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "report/announce.h"
#include "report/deliver.h"
#include "report/format.h"
#include "report/http.h"
#include "state/changes.h"
#include "text.h"
#include "wait.h"

#define FIRST_RETRY_MS 1000
#define LONGEST_RETRY_MS 300000
#define LONGEST_RETRY_AFTER_SECONDS SECS_PER_HOUR
#define SLACK_PAUSE_MS 1000
#define NOTHING_DUE_MS 60000

/* The private side of an endpoint in the outbox. */
typedef struct Channel
{
	const BgvEndpoint *endpoint; /* NULL until a good file has named it */
	int64 sending;				 /* the serial of the event in flight */
	int64 testing;				 /* or the request for a test that is */
	int failures;
	double not_before_ms;
	double refresh_at_ms;
} Channel;

static Channel channels[BGV_MAX_ENDPOINTS];

static int
slot_named(const char *name)
{
	for (int slot = 0; slot < BGV_MAX_ENDPOINTS; slot++)
	{
		BgvEndpointState state = bgv_outbox_endpoint(slot);

		if (strcmp(state.name, name) == 0)
			return slot;
	}
	return -1;
}

static void
publish_delivery_error(void)
{
	char problem[BGV_SENTENCE_SIZE] = "";

	for (int slot = BGV_MAX_ENDPOINTS - 1; slot >= 0; slot--)
	{
		BgvEndpointState state = bgv_outbox_endpoint(slot);

		if (channels[slot].failures > 0)
			BGV_PRINT_TEXT(problem, "endpoint \"%s\" failed (%s)", state.name,
						   state.last_error);
	}
	bgv_notice_set(BGV_NOTICE_DELIVERY_ERROR, problem);
}

static void
remove_unnamed(const BgvEndpoints *endpoints)
{
	for (int slot = 0; slot < BGV_MAX_ENDPOINTS; slot++)
	{
		BgvEndpointState state = bgv_outbox_endpoint(slot);
		bool named = state.name[0] == '\0';

		for (int i = 0; i < endpoints->count; i++)
			named |= strcmp(endpoints->items[i].name, state.name) == 0;
		if (named)
			continue;
		ereport(
			LOG,
			errmsg("bgverify no longer sends alerts to endpoint \"%s\"",
				   state.name),
			errdetail(
				"The webhook file does not list it. Undelivered alerts that are dropped: %d.",
				state.pending));
		bgv_http_cancel(slot);
		bgv_outbox_strike_all(slot);
		channels[slot] = (Channel){0};
		bgv_outbox_set_endpoint(slot, &(BgvEndpointState){0});
		bgv_state_changed();
	}
}

/* An endpoint is known by its name, so a corrected URL gets what is pending. */
static void
adopt(const BgvEndpoint *endpoint)
{
	int slot = slot_named(endpoint->name);
	bool is_new = slot < 0;
	BgvEndpointState state;
	bool edited;

	if (is_new)
		slot = slot_named("");
	edited = channels[slot].endpoint != NULL &&
			 channels[slot].endpoint->fingerprint != endpoint->fingerprint;
	state = bgv_outbox_endpoint(slot);
	if (is_new || state.format != endpoint->format ||
		state.min_severity != endpoint->min_severity)
		bgv_state_changed();
	state.needs_catch_up |=
		is_new || endpoint->min_severity < state.min_severity;

	/* What PagerDuty refused, as for a mistyped key, is no longer pending. */
	state.needs_catch_up |= (edited || channels[slot].endpoint == NULL) &&
							state.format == BGV_FORMAT_PAGERDUTY &&
							state.last_error[0] != '\0';
	if (is_new)
		state.tested = bgv_outbox_tests().started;
	BGV_COPY_TEXT(state.name, endpoint->name);
	state.format = endpoint->format;
	state.min_severity = endpoint->min_severity;
	state.wants_passes = endpoint->wants_passes;
	bgv_outbox_set_endpoint(slot, &state);
	if (edited)
		channels[slot].not_before_ms = 0;
	channels[slot].endpoint = endpoint;
}

/* Reads the webhook file.  A bad one leaves the last good one in force. */
void
bgv_deliver_configure(void)
{
	static MemoryContext in_force;
	MemoryContext memory = AllocSetContextCreate(
		TopMemoryContext, "bgverify endpoints", ALLOCSET_SMALL_SIZES);
	MemoryContext callers_memory = MemoryContextSwitchTo(memory);
	BgvEndpoints *endpoints = palloc(sizeof(BgvEndpoints));
	const char *fault =
		bgv_endpoints_read(bgv_settings.webhook_file, endpoints);

	MemoryContextSwitchTo(callers_memory);
	if (bgv_notice_set(BGV_NOTICE_WEBHOOK_ERROR, fault ? fault : "") &&
		fault != NULL)
		ereport(WARNING, errcode(ERRCODE_CONFIG_FILE_ERROR),
				errmsg("bgverify refused its webhook file: %s", fault),
				errdetail("The endpoints that were last read stay in force."));
	if (fault == NULL)
	{
		MemoryContext replaced = in_force;

		remove_unnamed(endpoints);
		for (int i = 0; i < endpoints->count; i++)
			adopt(&endpoints->items[i]);
		in_force = memory;
		memory = replaced;
	}
	if (memory != NULL)
		MemoryContextDelete(memory);
	bgv_outbox_recount();
	publish_delivery_error();
}

/* The delay doubles.  Jitter keeps many nodes from retrying all at once. */
static double
retry_delay_ms(int failures, int64 retry_after)
{
	double delay =
		Min(FIRST_RETRY_MS << Min(failures - 1, 16), LONGEST_RETRY_MS);
	uint8 random = 0;

	(void) pg_strong_random(&random, sizeof(random));
	return Max(delay * (1 + (double) random / PG_UINT8_MAX) / 2,
			   (double) Min(retry_after, LONGEST_RETRY_AFTER_SECONDS) * 1000);
}

static void
finish_test(const BgvHttpResult *result)
{
	BgvEndpointState state = bgv_outbox_endpoint(result->slot);
	Channel *channel = &channels[result->slot];

	state.tested = channel->testing;
	BGV_COPY_TEXT(state.test_error, result->error);
	bgv_outbox_set_endpoint(result->slot, &state);
	channel->testing = 0;
	if (result->error[0] == '\0' && state.format == BGV_FORMAT_PAGERDUTY)
		bgv_outbox_add(&(BgvEvent){.type = BGV_EVENT_TEST, .resolves = true},
					   bgv_endpoint_bit(result->slot));
}

static void
take_result(const BgvHttpResult *result)
{
	BgvEndpointState state = bgv_outbox_endpoint(result->slot);
	Channel *channel = &channels[result->slot];
	bool delivered = result->error[0] == '\0';
	bool never_will_be =
		result->status == 400 && state.format == BGV_FORMAT_PAGERDUTY;

	if (delivered)
		state.last_success = GetCurrentTimestamp();
	BGV_COPY_TEXT(state.last_error, result->error);
	bgv_outbox_set_endpoint(result->slot, &state);
	if (delivered)
	{
		if (channel->failures > 0)
			ereport(LOG,
					errmsg("bgverify delivers alerts to endpoint \"%s\" again",
						   state.name));
		channel->failures = 0;
		channel->not_before_ms = state.format == BGV_FORMAT_SLACK
									 ? bgv_clock_ms() + SLACK_PAUSE_MS
									 : 0;
	}
	else if (channel->testing == 0)
	{
		if (channel->failures++ == 0 || never_will_be)
			ereport(
				WARNING, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg(
					"bgverify could not deliver an alert to endpoint \"%s\": %s",
					state.name, result->error),
				never_will_be
					? errdetail(
						  "The service calls it invalid, so it is dropped.")
					: errdetail("It will be retried until it is delivered."));
		channel->not_before_ms =
			never_will_be
				? 0
				: bgv_clock_ms() +
					  retry_delay_ms(channel->failures, result->retry_after);
	}
	if (channel->testing != 0)
		finish_test(result);
	else if (delivered || never_will_be)
		bgv_outbox_strike(result->slot, channel->sending);
	publish_delivery_error();
}

static void
post(int slot, const BgvEvent *event)
{
	Channel *channel = &channels[slot];

	channel->sending = event->serial;
	bgv_http_post(slot, channel->endpoint, bgv_event_id(event),
				  bgv_format_event(event, channel->endpoint));
}

static void
catch_up(int slot, double now)
{
	BgvEndpointState state = bgv_outbox_endpoint(slot);
	bool refresh_due = state.format == BGV_FORMAT_ALERTMANAGER &&
					   now >= channels[slot].refresh_at_ms;

	if (state.pending > 0 || !(state.needs_catch_up || refresh_due))
		return;
	bgv_announce_all_open(slot, !state.needs_catch_up);
	state.needs_catch_up = false;
	bgv_outbox_set_endpoint(slot, &state);
	channels[slot].refresh_at_ms = now + BGV_REFRESH_SECONDS * 1000;
}

/* Starts the endpoint's next request, or says when that can be. */
static double
serve(int slot, int64 saved_serial, double now)
{
	Channel *channel = &channels[slot];
	bool test_due =
		bgv_outbox_endpoint(slot).tested < bgv_outbox_tests().started;
	const BgvEvent *event;

	/* The state file knows its name, but no good file has been read since. */
	if (channel->endpoint == NULL)
	{
		channel->testing = bgv_outbox_tests().started;
		if (test_due)
			finish_test(&(BgvHttpResult){
				.slot = slot, .error = "the webhook file was refused"});
		channel->testing = 0;
		return now + NOTHING_DUE_MS;
	}
	catch_up(slot, now);
	event = bgv_outbox_next(slot);
	if (now < channel->not_before_ms &&
		(test_due ? channel->failures == 0 : event != NULL))
		return channel->not_before_ms;
	if (test_due)
	{
		TimestampTz time = GetCurrentTimestamp();

		/* A test is tried once, and goes ahead of whatever is stuck. */
		channel->testing = bgv_outbox_tests().started;
		post(slot, &(BgvEvent){.serial = time,
							   .type = BGV_EVENT_TEST,
							   .at = time,
							   .since = time});
	}
	else if (event != NULL && (event->refresh || event->serial <= saved_serial))
		post(slot, event);
	return now + NOTHING_DUE_MS;
}

/*
 * An event is sent only once it is saved, so that its id survives a crash.
 * Returns when to call again, at the latest.
 */
double
bgv_deliver(int64 saved_serial)
{
	double next = bgv_clock_ms() + NOTHING_DUE_MS;
	BgvHttpResult result;
	BgvTests tests;

	while (bgv_http_next_result(&result))
		take_result(&result);
	tests = bgv_outbox_tests();
	if (tests.requested != tests.started)
	{
		bgv_deliver_configure();
		bgv_outbox_start_tests(tests.requested);
	}
	for (int slot = 0; slot < BGV_MAX_ENDPOINTS; slot++)
	{
		double due =
			bgv_outbox_endpoint(slot).name[0] && !bgv_http_is_busy(slot)
				? serve(slot, saved_serial, bgv_clock_ms())
				: next;

		next = Min(next, due);
	}
	return next;
}
