/*
 * relfile.h
 *	  Names and sizes of relation files.
 */
#ifndef BGV_RELFILE_H
#define BGV_RELFILE_H

#include "common/relpath.h"
#include "storage/block.h"

/* Holds the path of any relation's file, and of any replication slot's. */
#define BGV_PATH_SIZE 88

/* One fork of one relation.  Its blocks are counted across segments. */
typedef struct BgvFork
{
	Oid database; /* InvalidOid for a shared catalog */
	Oid tablespace;
	Oid number;
	ForkNumber fork;
} BgvFork;

typedef struct BgvSegment
{
	BgvFork fork;
	uint32 segno;
	BlockNumber blocks; /* whole blocks; a partial last one is legal */
	uint32 identity;	/* differs for a new file of the same name */
} BgvSegment;

extern int bgv_fork_compare(const BgvFork *a, const BgvFork *b);
extern int bgv_segment_compare(const void *a, const void *b);
extern bool bgv_parse_oid(const char *name, Oid *oid);
extern bool bgv_parse_file_name(const char *name, BgvSegment *segment);
extern void bgv_directory_path(Oid database, Oid tablespace, char *path);
extern void bgv_segment_path(const BgvFork *fork, uint32 segno, char *path);
extern int bgv_stat_file(int directory, const char *path, BlockNumber *blocks,
						 uint32 *identity);
extern int bgv_stat_segment(BgvSegment *segment);

static inline BgvFork
bgv_other_fork(const BgvFork *fork, ForkNumber number)
{
	return (BgvFork){fork->database, fork->tablespace, fork->number, number};
}

static inline bool
bgv_same_relation(const BgvFork *a, const BgvFork *b)
{
	return a->number == b->number && a->tablespace == b->tablespace &&
		   a->database == b->database;
}

static inline BlockNumber
bgv_segment_start(const BgvSegment *segment)
{
	return segment->segno * (BlockNumber) RELSEG_SIZE;
}

#endif
