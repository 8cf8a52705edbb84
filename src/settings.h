/*
 * settings.h
 *	  The bgverify.* parameters.
 */
#ifndef BGV_SETTINGS_H
#define BGV_SETTINGS_H

#include "datatype/timestamp.h"

#define BGV_MAX_READERS 16

typedef enum BgvReadMode
{
	BGV_READ_DIRECT,
	BGV_READ_CACHED
} BgvReadMode;

/* Intervals are in seconds. */
typedef struct BgvSettings
{
	bool enabled;
	bool follow_wal;
	char *database;
	char *node_name;
	int pass_interval;
	int cost_limit;
	double cost_delay; /* milliseconds */
	int read_mode;
	int workers;
	char *window;
	char *exclude_databases;
	char *exclude_tablespaces;
	int deep_interval;
	int deep_memory; /* kilobytes */
	int history_retention;
	char *webhook_file;
	int overdue_after;
	int remind_after;
	char *peers;
	int peer_timeout;
	bool auto_repair;
} BgvSettings;

extern BgvSettings bgv_settings;

extern void bgv_settings_define(void);
extern const char *bgv_node_name(void);
extern TimestampTz bgv_window_opens(TimestampTz from);
extern bool bgv_list_contains(const char *list, const char *name);

#endif
