mod files;
mod live;
mod playing;
mod recording;
