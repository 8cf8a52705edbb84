/*
 * resident.c
 *	  To notice a lost write, each page is compared with its buffer.  The
 *	  buffer mapping table would cost a lock per page (invariant 1), so one
 *	  unlocked walk over all buffer headers serves a long stretch of blocks.
 *	  Runs in readers and sessions.
 *
 * A buffer loaded after that walk goes unseen, but it was just read from the
 * file, and the next pass will see it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "io/buffers.h"
#include "sweep/resident.h"
#include "wait.h"

/* Long enough that the walk costs little beside reading the stretch. */
static uint64
stretch_length(const BgvPlan *plan)
{
	return Min(bgv_plan_end(plan), (uint64) Max(NBuffers / 8, 128 * 1024));
}

static void
map_stretch(BgvResidents *residents, const BgvPlan *plan, uint64 start)
{
	const BgvFork *first;
	const BgvFork *last;

	if (residents->buffer_ids == NULL)
		residents->buffer_ids = palloc(stretch_length(plan) * sizeof(int));
	residents->start = start;
	residents->end = Min(start + stretch_length(plan), bgv_plan_end(plan));
	memset(residents->buffer_ids, -1, (residents->end - start) * sizeof(int));
	first = bgv_plan_fork(plan, bgv_plan_file_at(plan, start));
	last = bgv_plan_fork(plan, bgv_plan_file_at(plan, residents->end - 1));

	for (int buffer_id = 0; buffer_id < NBuffers; buffer_id++)
	{
		BgvFork fork;
		BlockNumber block;
		uint64 position;
		const BgvPlanFile *file;

		if (!bgv_buffer_peek_tag(buffer_id, &fork, &block) ||
			bgv_fork_compare(&fork, first) < 0 ||
			bgv_fork_compare(&fork, last) > 0)
			continue;
		file = &plan->files[bgv_plan_find(plan, &fork, block / RELSEG_SIZE)];
		position = file->position + block % RELSEG_SIZE;
		if (position >= start && position < residents->end &&
			position < file[1].position &&
			bgv_fork_compare(&fork, &file->known.segment.fork) == 0)
			residents->buffer_ids[position - start] = buffer_id;
	}
}

/* The page in this block's buffer, if that seems to exist and be clean. */
const char *
bgv_resident_page(BgvResidents *residents, const BgvPlan *plan,
				  const BgvPlanFile *file, uint64 position)
{
	const BgvFork *fork = &file->known.segment.fork;
	BlockNumber block = bgv_plan_block(file, position);
	int buffer_id;

	/* For a session's check of a small relation, the walk would dominate. */
	if (!bgv_in_worker && bgv_plan_end(plan) < (uint64) NBuffers / 64)
		buffer_id = bgv_buffer_find(fork, block);
	else
	{
		if (position < residents->start || position >= residents->end)
			map_stretch(residents, plan, position);
		buffer_id = residents->buffer_ids[position - residents->start];
	}
	return buffer_id >= 0 ? bgv_buffer_peek_page(buffer_id, fork, block) : NULL;
}
