/*
 * outbox.c
 *	  The bounded queue of undelivered events, and the state of each endpoint.
 *
 * Only the reporter changes them, and only it reads the events, so it needs
 * the lock only to change what sessions read: the endpoints and the counts.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "state/changes.h"
#include "state/outbox.h"

typedef struct Shared
{
	BgvTests tests;
	int published_count;
	BgvOutbox outbox;
} Shared;

static Shared *shared;
static BgvOutbox *outbox;
static LWLock *lock;

const char *const bgv_format_names[] = {
	[BGV_FORMAT_JSON] = "json",
	[BGV_FORMAT_SLACK] = "slack",
	[BGV_FORMAT_PAGERDUTY] = "pagerduty",
	[BGV_FORMAT_ALERTMANAGER] = "alertmanager",
};

static void
attach(void *memory, LWLock *area_lock)
{
	shared = memory;
	lock = area_lock;
	outbox = &shared->outbox;
}

const BgvSharedArea bgv_outbox_area = {"bgverify outbox", sizeof(Shared),
									   offsetof(Shared, outbox.events), attach};

/* Runs in the postmaster, before any other process exists. */
void
bgv_outbox_restore(const BgvOutbox *saved)
{
	memcpy(outbox, saved,
		   offsetof(BgvOutbox, events) + saved->count * sizeof(BgvEvent));
	shared->published_count = saved->count;
}

/* Copies what is to be saved. */
void
bgv_outbox_copy(BgvOutbox *copy)
{
	memcpy(copy, outbox, offsetof(BgvOutbox, count));
	copy->count = 0;
	for (int i = 0; i < outbox->count; i++)
	{
		if (!outbox->events[i].refresh)
			copy->events[copy->count++] = outbox->events[i];
	}
}

BgvEndpointState
bgv_outbox_endpoint(int endpoint)
{
	BgvEndpointState state;

	BGV_LOCKED(lock, state = outbox->endpoints[endpoint]);
	return state;
}

/* Its count of pending events is the queue's to keep. */
void
bgv_outbox_set_endpoint(int endpoint, const BgvEndpointState *state)
{
	BgvEndpointState changed = *state;

	changed.pending = outbox->endpoints[endpoint].pending;
	BGV_LOCKED(lock, outbox->endpoints[endpoint] = changed);
}

int
bgv_outbox_count(void)
{
	return *(volatile int *) &shared->published_count;
}

BgvTests
bgv_outbox_tests(void)
{
	BgvTests tests;

	BGV_LOCKED(lock, tests = shared->tests);
	return tests;
}

/* Returns the number of the request. */
int64
bgv_outbox_request_test(void)
{
	int64 request;

	BGV_LOCKED(lock, request = ++shared->tests.requested);
	bgv_worker_wake(BGV_REPORTER);
	return request;
}

void
bgv_outbox_start_tests(int64 requested)
{
	BGV_LOCKED(lock, shared->tests.started = requested);
}

int64
bgv_outbox_last_serial(void)
{
	return outbox->last_serial;
}

/* As last announced. */
BgvTrouble
bgv_outbox_trouble(TimestampTz *since)
{
	*since = outbox->trouble_since;
	return outbox->trouble;
}

void
bgv_outbox_set_trouble(BgvTrouble trouble, TimestampTz since)
{
	outbox->trouble = trouble;
	outbox->trouble_since = since;
	bgv_state_changed();
}

static bool
wants(const BgvEndpointState *endpoint, const BgvEvent *event)
{
	bool keeps_alerts = endpoint->format == BGV_FORMAT_PAGERDUTY ||
						endpoint->format == BGV_FORMAT_ALERTMANAGER;

	if (endpoint->name[0] == '\0')
		return false;
	if (event->type == BGV_EVENT_PASS)
		return endpoint->wants_passes;

	/* To these, a storm is one alert, which stands while any part does. */
	if (event->type == BGV_EVENT_CLOSED && keeps_alerts && !event->resolves)
		return false;
	return event->type == BGV_EVENT_TEST ||
		   event->severity >= endpoint->min_severity;
}

/* The endpoints that want this event. */
static uint32
audience_of(const BgvEvent *event)
{
	uint32 audience = 0;

	for (int i = 0; i < BGV_MAX_ENDPOINTS; i++)
	{
		if (wants(&outbox->endpoints[i], event))
			audience |= bgv_endpoint_bit(i);
	}
	return audience;
}

/* Drops the events that nobody waits for, and publishes the counts. */
void
bgv_outbox_recount(void)
{
	int pending[BGV_MAX_ENDPOINTS] = {0};
	int kept = 0;

	for (int i = 0; i < outbox->count; i++)
	{
		const BgvEvent *event = &outbox->events[i];

		for (int e = 0;
			 e < BGV_MAX_ENDPOINTS && event->pending >= bgv_endpoint_bit(e);
			 e++)
			pending[e] += (event->pending & bgv_endpoint_bit(e)) != 0;
		if (event->pending != 0 && kept++ != i)
			outbox->events[kept - 1] = *event;
	}
	outbox->count = kept;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int e = 0; e < BGV_MAX_ENDPOINTS; e++)
		outbox->endpoints[e].pending = pending[e];
	shared->published_count = kept;
	LWLockRelease(lock);
}

/* Those that miss an event are told of all that is open once they are back. */
static void
drop_oldest(void)
{
	BgvEvent *oldest = &outbox->events[0];

	for (int e = 0; e < BGV_MAX_ENDPOINTS; e++)
	{
		BgvEndpointState *endpoint = &outbox->endpoints[e];

		if (!(oldest->pending & bgv_endpoint_bit(e)) ||
			endpoint->needs_catch_up || oldest->refresh)
			continue;
		BGV_LOCKED(lock, endpoint->needs_catch_up = true);
		ereport(
			WARNING,
			errmsg(
				"bgverify has too many undelivered alerts for endpoint \"%s\"",
				endpoint->name),
			errdetail(
				"The oldest are dropped. The endpoint will be told of all open findings when it answers again."));
	}
	oldest->pending = 0;
	bgv_outbox_recount();
}

/* Queues an event for those of these endpoints that want it. */
void
bgv_outbox_add(BgvEvent *event, uint32 endpoints)
{
	event->pending = endpoints & audience_of(event);
	if (event->pending == 0)
		return;

	/* A dead man's switch needs only the latest pass. */
	for (int i = 0; i < outbox->count && event->type == BGV_EVENT_PASS; i++)
	{
		if (outbox->events[i].type == BGV_EVENT_PASS)
			outbox->events[i].pending = 0;
	}
	if (outbox->count == BGV_MAX_EVENTS)
		drop_oldest();

	/* From the clock, so that no id returns after a crash or a restore. */
	event->at = GetCurrentTimestamp();
	event->serial = outbox->last_serial =
		Max(outbox->last_serial + 1, event->at);
	outbox->events[outbox->count++] = *event;
	bgv_outbox_recount();
	if (!event->refresh)
		bgv_state_changed();
}

const BgvEvent *
bgv_outbox_next(int endpoint)
{
	for (int i = 0; i < outbox->count; i++)
	{
		if (outbox->events[i].pending & bgv_endpoint_bit(endpoint))
			return &outbox->events[i];
	}
	return NULL;
}

static void
strike(int endpoint, int64 first_serial, int64 last_serial)
{
	for (BgvEvent *event = outbox->events;
		 event < outbox->events + outbox->count; event++)
	{
		if (event->serial < first_serial || event->serial > last_serial)
			continue;
		event->pending &= ~bgv_endpoint_bit(endpoint);
		if (!event->refresh)
			bgv_state_changed();
	}
	bgv_outbox_recount();
}

/* This endpoint is done with this event. */
void
bgv_outbox_strike(int endpoint, int64 serial)
{
	strike(endpoint, serial, serial);
}

void
bgv_outbox_strike_all(int endpoint)
{
	strike(endpoint, 0, PG_INT64_MAX);
}
