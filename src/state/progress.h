/*
 * progress.h
 *	  What the running pass is doing now.
 */
#ifndef BGV_PROGRESS_H
#define BGV_PROGRESS_H

#include "io/relfile.h"
#include "settings.h"
#include "shmem.h"

typedef enum BgvPhase
{
	BGV_PHASE_LISTING,
	BGV_PHASE_CATALOGS,
	BGV_PHASE_READING,
	BGV_PHASE_CONFIRMING,
	BGV_PHASE_DEEP,
	BGV_PHASES
} BgvPhase;

typedef struct BgvReaderProgress
{
	int pid; /* 0 if this reader is not running */
	BgvPhase phase;
	BgvFork fork; /* its number is 0 unless a file is being read */
	uint32 segno;
} BgvReaderProgress;

typedef struct BgvProgress
{
	bool pass_is_running;
	BgvReaderProgress readers[BGV_MAX_READERS]; /* the first is the sweeper */
	int64 blks_total;
	int64 blks_scanned;
	double bytes_per_second;
	int64 suspects_dismissed; /* since the server started, by sessions too */
} BgvProgress;

extern const BgvSharedArea bgv_progress_area;
extern const char *const bgv_phase_names[BGV_PHASES];

extern BgvProgress bgv_progress_read(void);
extern void bgv_progress_begin_pass(void);
extern void bgv_progress_end_pass(void);
extern void bgv_progress_phase(BgvPhase phase, Oid database);
extern void bgv_progress_file(int reader, const BgvSegment *segment);
extern void bgv_progress_end_reader(int reader);
extern void bgv_progress_blocks(uint64 scanned, uint64 total,
								double bytes_per_second);
extern void bgv_progress_dismissed(int64 suspects);

#endif
