/*
 * store.c
 *	  Opens, merges and closes findings.  Used by every process.
 *
 * A finding stays in one slot for life.  The open ones are also listed in
 * order of file, group and block, so that a neighbour is found by bisection.
 * Readers copy one finding at a time, so the lock is never held for long.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "state/changes.h"
#include "state/merge.h"
#include "state/serverlog.h"
#include "state/store.h"

/* A new process takes a page fault for every few slots that it looks at. */
#define SLOTS_PER_HOLD 256

typedef struct Store
{
	BgvFindingCounts counts;
	int slots_used;
	int open_count;
	uint16 open[BGV_FINDING_SLOTS];
	int64 ids[BGV_FINDING_SLOTS]; /* 0 for a free slot */
	BgvFinding slots[BGV_FINDING_SLOTS];
} Store;

static Store *store;
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	store = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_store_area = {"bgverify findings", sizeof(Store),
									  offsetof(Store, slots), attach};

static BgvFinding *
open_at(int place)
{
	return &store->slots[store->open[place]];
}

/* The first place in the list whose finding comes after this one. */
static int
place_after(const BgvFinding *finding)
{
	int low = 0;
	int high = store->open_count;

	while (low < high)
	{
		int middle = (low + high) / 2;
		int order = bgv_compare_groups(open_at(middle), finding);

		if (order < 0 ||
			(order == 0 && open_at(middle)->first <= finding->first))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static BgvFinding *
same_group_at(int place, const BgvFinding *finding)
{
	if (place < 0 || place >= store->open_count ||
		bgv_compare_groups(open_at(place), finding) != 0)
		return NULL;
	return open_at(place);
}

static void
list_as_open(const BgvFinding *finding)
{
	int place = place_after(finding);

	memmove(&store->open[place + 1], &store->open[place],
			(store->open_count++ - place) * sizeof(uint16));
	store->open[place] = finding - store->slots;
	store->counts.open[finding->severity]++;
}

static void
unlist(const BgvFinding *finding)
{
	int place = place_after(finding) - 1;

	while (open_at(place) != finding)
		place--;
	memmove(&store->open[place], &store->open[place + 1],
			(--store->open_count - place) * sizeof(uint16));
	store->counts.open[finding->severity]--;
}

static BgvFinding *
find_by_id(int64 id)
{
	for (int slot = 0; slot < store->slots_used; slot++)
	{
		if (store->ids[slot] == id)
			return &store->slots[slot];
	}
	return NULL;
}

/* With no slot free, the finding that closed first makes way. */
static BgvFinding *
free_slot(void)
{
	BgvFinding *chosen = find_by_id(0);

	if (chosen != NULL)
		return chosen;
	if (store->slots_used < BGV_FINDING_SLOTS)
		return &store->slots[store->slots_used++];
	for (BgvFinding *finding = store->slots;
		 finding < store->slots + BGV_FINDING_SLOTS; finding++)
	{
		if (!bgv_finding_is_open(finding) &&
			(chosen == NULL || finding->closed_at < chosen->closed_at))
			chosen = finding;
	}
	return chosen;
}

static void
put(BgvFinding *slot, const BgvFinding *finding)
{
	*slot = *finding;
	store->ids[slot - store->slots] = finding->id;
	if (bgv_finding_is_open(slot))
		list_as_open(slot);
}

/* Runs in the postmaster, before any other process exists. */
void
bgv_store_restore(const BgvFinding *findings, int count, int64 last_id)
{
	for (int i = 0; i < count; i++)
		put(&store->slots[store->slots_used++], &findings[i]);
	store->counts.last_id = last_id;
}

static void
mark_changed(BgvFinding *finding)
{
	finding->in_history = false;
	finding->version++;
	store->counts.changes++;
}

static void
mark_seen(BgvFinding *finding)
{
	mark_changed(finding);
	finding->last_seen = GetCurrentTimestamp();
	finding->sighting = store->counts.changes;
}

/* A moment in the order of sightings, which no step of the clock can upset. */
BgvSighting
bgv_store_now(void)
{
	return bgv_store_counts().changes;
}

BgvFindingCounts
bgv_store_counts(void)
{
	BgvFindingCounts counts;

	LWLockAcquire(lock, LW_SHARED);
	counts = store->counts;
	LWLockRelease(lock);
	return counts;
}

/* The open finding that should take in this one, if any. */
static BgvFinding *
merge_target(const BgvFinding *finding)
{
	int place = place_after(finding);
	BgvFinding *before = same_group_at(place - 1, finding);
	BgvFinding *after = same_group_at(place, finding);

	if (before != NULL && bgv_finding_reaches(before, finding))
		return before;
	if (after != NULL && bgv_finding_reaches(finding, after))
		return after;
	if (store->open_count < BGV_MAX_SEPARATE)
		return NULL;
	return before != NULL ? before : after;
}

/* Takes over what a new look at the damage has shown. */
static void
refresh(BgvFinding *target, const BgvFinding *seen, BlockNumber first,
		BlockNumber last)
{
	unlist(target);
	target->fork = seen->fork;
	bgv_finding_set_blocks(target, first, last);
	list_as_open(target);
	if (OidIsValid(seen->names.relid))
		target->names = seen->names;
	mark_seen(target);
}

static void
merge(BgvFinding *target, const BgvFinding *seen)
{
	bgv_finding_absorb(target, seen);
	refresh(target, seen, Min(target->first, seen->first),
			Max(target->last, seen->last));
}

/* Call with the lock, which this releases. */
static void
close_and_unlock(BgvFinding *finding, BgvClosedReason reason)
{
	BgvFinding closed;

	unlist(finding);
	finding->closed_at = GetCurrentTimestamp();
	finding->closed_reason = reason;
	closed = *finding;
	bgv_store_end_edit(finding, true);
	bgv_log_closing(&closed);
}

/*
 * Takes in the findings that the target has come to reach, and copies the
 * result.  Call with the lock, which this releases.
 */
static void
absorb_and_unlock(BgvFinding *target, BgvFinding *result)
{
	BgvFinding *next;

	*result = *target;
	while (target->id == result->id && bgv_finding_is_open(target) &&
		   (next = same_group_at(place_after(target), target)) != NULL &&
		   bgv_finding_reaches(target, next))
	{
		merge(target, next);
		*result = *target;
		close_and_unlock(next, BGV_CLOSED_MERGED);
		LWLockAcquire(lock, LW_EXCLUSIVE);
	}
	LWLockRelease(lock);
}

/*
 * Records confirmed damage, as a new finding or as part of an open one.  On
 * return "finding" is the stored one.  Returns true if it is new.
 */
bool
bgv_store_record(BgvFinding *finding)
{
	BgvFinding *target;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	target = merge_target(finding);
	if (target == NULL && store->open_count >= BGV_MAX_OPEN)
	{
		/* Information is not worth an error of its own. */
		if (finding->severity == BGV_INFO)
		{
			LWLockRelease(lock);
			return false;
		}
		*finding = bgv_overflow_finding(finding);
		target = merge_target(finding);
	}
	if (target != NULL)
	{
		merge(target, finding);
		absorb_and_unlock(target, finding);
		bgv_state_changed();
		return false;
	}
	finding->id = ++store->counts.last_id;
	mark_seen(finding);
	finding->first_seen = finding->last_seen;
	put(free_slot(), finding);
	LWLockRelease(lock);
	bgv_state_changed();
	bgv_log_opening(finding);
	return true;
}

/*
 * Stores the result of rechecking a copy of an open finding.  If damage was
 * added to the finding meanwhile, it stays as it is.
 */
void
bgv_store_update(const BgvFinding *finding)
{
	BgvFinding *target = bgv_store_begin_edit(finding->id);
	bool has_new_fate = false;

	if (target != NULL && bgv_finding_is_open(target) &&
		target->version == finding->version)
	{
		has_new_fate = target->fate == BGV_FATE_ON_DISK &&
					   finding->fate != BGV_FATE_ON_DISK;
		target->fate = finding->fate;
		target->copy = finding->copy;
		target->was_written_over = finding->was_written_over;

		/* Once that has happened, a good copy may be a copy of the loss. */
		target->had_copy =
			finding->copy != BGV_COPY_NONE && !target->was_written_over;
		if (!target->was_written_over)
			target->landmarks = finding->landmarks;
		refresh(target, finding, finding->first, finding->last);
	}
	bgv_store_end_edit(target, false);
	if (has_new_fate)
		bgv_log_hiding(finding);
}

/* Gives an open finding, and this copy of it, its relation's present names. */
void
bgv_store_rename(BgvFinding *finding, const BgvNames *names)
{
	BgvFinding *target;

	if (finding->names.relid == names->relid &&
		finding->names.table_relid == names->table_relid &&
		finding->names.needs_plain_reindex == names->needs_plain_reindex &&
		strcmp(finding->names.datname, names->datname) == 0 &&
		strcmp(finding->names.relation, names->relation) == 0 &&
		strcmp(finding->names.table_name, names->table_name) == 0)
		return;
	finding->names = *names;
	target = bgv_store_begin_edit(finding->id);
	if (target != NULL)
	{
		finding->version += target->version == finding->version;
		target->names = *names;
	}
	bgv_store_end_edit(target, true);
}

/* Turning checksums on or off lets every bad checksum pass, with no new LSN. */
void
bgv_store_expose_all(void)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int place = 0; place < store->open_count; place++)
	{
		if (open_at(place)->kind != BGV_KIND_CHECKSUM)
			continue;
		open_at(place)->exposed = true;
		open_at(place)->redo = InvalidXLogRecPtr;
	}
	LWLockRelease(lock);
	bgv_state_changed();
}

/* "judged" is a copy.  Damage that has joined it since keeps it open. */
void
bgv_store_close(const BgvFinding *judged, BgvClosedReason reason)
{
	BgvFinding *finding = bgv_store_begin_edit(judged->id);

	if (finding == NULL || !bgv_finding_is_open(finding))
	{
		/* A pass may see the good page before repair() has returned. */
		bool credit = finding != NULL && reason == BGV_CLOSED_REPAIRED;

		if (credit)
			finding->closed_reason = reason;
		bgv_store_end_edit(finding, credit);
	}
	else if ((reason == BGV_CLOSED_REPAIRED && finding->was_written_over) ||
			 finding->first < judged->first || finding->last > judged->last)
		bgv_store_end_edit(NULL, false);
	else
		close_and_unlock(finding, reason);
}

/*
 * A check that began at "since" has run to its end, for one fork or, with
 * NULL, for all.  Closes what it had found before and did not find again.
 */
void
bgv_store_close_unseen(BgvSource source, const BgvFork *fork, BgvSighting since)
{
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next_of(&cursor, fork, &finding))
	{
		if (finding.source == source && finding.sighting <= since &&
			(fork == NULL || finding.fork.fork == fork->fork))
			bgv_store_close(&finding, BGV_CLOSED_VERIFIED);
	}
}

/* Frees the slot of a closed finding. */
void
bgv_store_forget(int64 id)
{
	BgvFinding *finding = bgv_store_begin_edit(id);

	if (finding != NULL)
		store->ids[finding - store->slots] = 0;
	bgv_store_end_edit(finding, false);
}

bool
bgv_store_get(int64 id, BgvFinding *finding)
{
	BgvFinding *stored = bgv_store_begin_edit(id);

	if (stored != NULL)
		*finding = *stored;
	LWLockRelease(lock);
	return stored != NULL;
}

/* Copies the next finding that the filter, if any, accepts under the lock. */
bool
bgv_store_next(int *cursor, BgvFindingFilter filter, const void *argument,
			   BgvFinding *finding)
{
	bool found = false;

	LWLockAcquire(lock, LW_SHARED);
	for (int seen = 1; !found && *cursor < store->slots_used; ++*cursor, seen++)
	{
		if (seen % SLOTS_PER_HOLD == 0)
		{
			LWLockRelease(lock);
			LWLockAcquire(lock, LW_SHARED);
		}
		found = store->ids[*cursor] != 0 &&
				(filter == NULL || filter(&store->slots[*cursor], argument));
		if (found)
			*finding = store->slots[*cursor];
	}
	LWLockRelease(lock);
	return found;
}

static bool
is_open(const BgvFinding *finding, const void *relation)
{
	return bgv_finding_is_open(finding) &&
		   (relation == NULL || bgv_same_relation(&finding->fork, relation));
}

bool
bgv_store_next_open(int *cursor, BgvFinding *finding)
{
	return bgv_store_next(cursor, is_open, NULL, finding);
}

/* The next open finding in any fork of a relation's files. */
bool
bgv_store_next_of(int *cursor, const BgvFork *relation, BgvFinding *finding)
{
	return bgv_store_next(cursor, is_open, relation, finding);
}

static bool
is_open_in(const BgvFinding *finding, const void *argument)
{
	const Oid *place = argument;

	return bgv_finding_is_open(finding) && finding->fork.database == place[0] &&
		   (!OidIsValid(place[1]) || finding->names.relid == place[1]);
}

/* The next open finding of a database or, given a relid, of one relation. */
bool
bgv_store_next_in(int *cursor, Oid database, Oid relid, BgvFinding *finding)
{
	Oid place[] = {database, relid};

	return bgv_store_next(cursor, is_open_in, place, finding);
}

/* Is this block already part of an open finding of this kind? */
bool
bgv_store_covers(const BgvFork *fork, BgvKind kind, BlockNumber block)
{
	BgvFinding probe = {.kind = kind,
						.source = BGV_SOURCE_PAGES,
						.fork = *fork,
						.first = block};
	bool covered = false;

	LWLockAcquire(lock, LW_SHARED);
	for (probe.severity = 0; !covered && probe.severity < BGV_SEVERITIES;
		 probe.severity++)
	{
		const BgvFinding *before =
			same_group_at(place_after(&probe) - 1, &probe);

		covered = before != NULL && before->last >= block;
	}
	LWLockRelease(lock);
	return covered;
}

/* Marks the blocks that findings of one group hold.  Returns the next place. */
static int
mark_covered(int place, BlockNumber first, int count, int64 except_id,
			 bool *covered)
{
	BgvFinding probe = *open_at(place);
	const BgvFinding *finding;
	int end;

	/* A finding of a whole file comes last in its group. */
	probe.first = InvalidBlockNumber;
	end = place_after(&probe);
	if (!bgv_sources[probe.source].about_pages)
		return end;
	if (!BlockNumberIsValid(open_at(end - 1)->first) &&
		open_at(end - 1)->id != except_id && first < RELSEG_SIZE)
		memset(covered, true, count);

	probe.first = first + count - 1;
	for (place = place_after(&probe) - 1;
		 (finding = same_group_at(place, &probe)) != NULL &&
		 finding->last >= first;
		 place--)
	{
		for (BlockNumber block = Max(finding->first, first);
			 block <= Min(finding->last, probe.first); block++)
			covered[block - first] |= finding->id != except_id;
	}
	return end;
}

/*
 * Which of these blocks, all of one segment, are part of an open finding of
 * bad or lost pages?  Returns true if any is.  Takes no lock if none is open.
 */
bool
bgv_store_covered(const BgvFork *fork, BlockNumber first, int count,
				  int64 except_id, bool *covered)
{
	BgvFinding probe = {.fork = *fork};
	int place;

	memset(covered, false, count);
	if (bgv_store_is_empty())
		return false;
	LWLockAcquire(lock, LW_SHARED);
	place = place_after(&probe);
	while (place > 0 && bgv_fork_compare(&open_at(place - 1)->fork, fork) == 0)
		place--;
	while (place < store->open_count &&
		   bgv_fork_compare(&open_at(place)->fork, fork) == 0)
		place = mark_covered(place, first, count, except_id, covered);
	LWLockRelease(lock);
	return memchr(covered, true, count) != NULL;
}

/* Is no finding open?  Takes no lock. */
bool
bgv_store_is_empty(void)
{
	return *(volatile int *) &store->open_count == 0;
}

/*
 * Locks the store until bgv_store_end_edit(), even if there is no such
 * finding.  The caller must not change its file, kind, severity or blocks.
 */
BgvFinding *
bgv_store_begin_edit(int64 id)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	return id > 0 ? find_by_id(id) : NULL;
}

void
bgv_store_end_edit(BgvFinding *finding, bool users_see_it)
{
	if (finding != NULL && users_see_it)
		mark_changed(finding);
	LWLockRelease(lock);
	if (finding != NULL)
		bgv_state_changed();
}
