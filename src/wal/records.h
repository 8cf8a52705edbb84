/*
 * records.h
 *	  What a WAL record says of the pages on disk.
 */
#ifndef BGV_RECORDS_H
#define BGV_RECORDS_H

#include "access/xlogreader.h"

extern int bgv_note_record(XLogReaderState *record);

#endif
