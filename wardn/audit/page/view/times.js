// Times, which are seconds since the epoch, as people read them: in the browser's own zone.

const formatter = (options) => {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (time) => format.format(time * 1000);
};

export const clockOf = formatter({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const minuteOf = formatter({ hour: "2-digit", minute: "2-digit" });
export const dayOf = formatter({ weekday: "long", day: "numeric", month: "short", year: "numeric" });
export const shortDayOf = formatter({ weekday: "short", day: "numeric", month: "short" });
export const momentOf = (time) => `${shortDayOf(time)}, ${clockOf(time)}`;

// A day is not always 24 hours long, so this goes by the calendar.
export function midnight(time, days = 0, hours = 0) {
  const date = new Date(time * 1000);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + days, hours).getTime() / 1000;
}

export function localText(time) {
  const date = new Date(time * 1000);
  return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}

// As many of the folder's last parts as tell it from the others.
export function projectName(folder, others = []) {
  const parts = folder.split("/");
  const names = parts.map((_, cut) => parts.slice(-1 - cut).join("/"));
  return names.find((name) => !others.some((other) => other !== folder && other.endsWith(`/${name}`))) || folder;
}
